// SPDX-License-Identifier: MIT
#include "mempool.h"

#include <stdlib.h>

#include "capture.h"
#include "stream.h"

/* One stream's large and small blocks. It holds a reference, since graphs outlive streams. */
struct vrt_mempool_part {
	SLIST_ENTRY(vrt_mempool_part) node;
	struct vrt_pool pools[2];
};

static LIST_HEAD(, vrt_mempool) spare_pools;

static void release_mempool(struct vrt_object *object)
{
	struct vrt_mempool *pool = (struct vrt_mempool *)object;
	struct vrt_mempool_part *part;

	if (pool->flags & VACCEL_MEMPOOL_SPARE)
		LIST_REMOVE(pool, node);
	while ((part = SLIST_FIRST(&pool->parts))) {
		SLIST_REMOVE_HEAD(&pool->parts, node);
		vrt_put(part->pools->stream);
		free(part);
	}
	free(pool);
}

int vrt_mempool_create(struct vrt_mempool **pool)
{
	*pool = vrt_new(sizeof(**pool), release_mempool);
	return *pool ? 0 : -ENOMEM;
}

int vrt_mempool_get(vaccel_mempool_t handle, struct vrt_mempool **pool)
{
	*pool = vrt_handle_find(handle, VRT_MEMPOOL);
	if (!*pool)
		return -EBADF;
	vrt_get(*pool);
	return 0;
}

struct vrt_pool *vrt_mempool_part(struct vrt_mempool *pool, struct vrt_stream *stream, bool small)
{
	struct vrt_mempool_part *part;

	SLIST_FOREACH(part, &pool->parts, node)
		if (part->pools->stream == stream)
			return &part->pools[small];
	part = calloc(1, sizeof(*part));
	if (!part)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(part->pools); i++) {
		part->pools[i].stream = stream;
		part->pools[i].mempool = pool;
		part->pools[i].kind = VRT_DEVICE_MEMORY;
		part->pools[i].small = i;
		part->pools[i].no_split = pool->flags & VACCEL_MEMPOOL_NO_SPLIT;
	}
	vrt_get(stream);
	SLIST_INSERT_HEAD(&pool->parts, part, node);
	return &part->pools[small];
}

struct vrt_block *vrt_mempool_take_spare(const struct vrt_stream *stream, size_t size)
{
	struct vrt_block *block = NULL;
	struct vrt_mempool_part *part;
	struct vrt_mempool *pool;

	LIST_FOREACH(pool, &spare_pools, node)
		SLIST_FOREACH(part, &pool->parts, node)
			if (!block && part->pools->stream == stream)
				block = vrt_pool_take(&part->pools[size <= VRT_SMALL_BLOCK], size);
	return block;
}

int vaccel_mempool_create(unsigned int flags, vaccel_mempool_t *handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_mempool *pool = NULL;

	VRT_NEED(handle);
	VRT_TRY(vrt_check_flags(flags, VACCEL_MEMPOOL_NO_SPLIT | VACCEL_MEMPOOL_SPARE));
	VRT_TRY(vrt_mempool_create(&pool));
	pool->flags = flags;
	if (flags & VACCEL_MEMPOOL_SPARE)
		LIST_INSERT_HEAD(&spare_pools, pool, node);
	VRT_TRY(vrt_handle_open(&pool->object, VRT_MEMPOOL));
	pool->users++;
	*handle = pool->object.handle;
	return 0;
}

int vaccel_mempool_destroy(vaccel_mempool_t handle)
{
	VRT_CALL();
	struct vrt_mempool *pool = vrt_handle_find(handle, VRT_MEMPOOL);

	if (!pool)
		return -EBADF;
	pool->users--;
	vrt_handle_close(&pool->object);
	return 0;
}

int vaccel_mempool_trim(vaccel_mempool_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_mempool *pool = NULL;

	VRT_TRY(vrt_mempool_get(handle, &pool));
	VRT_TRY(vrt_forbid_unsafe("emptying a pool"));
	/* The handle is one user. */
	if (pool->users == 1)
		vrt_allocator_trim_mempool(pool);
	return 0;
}
