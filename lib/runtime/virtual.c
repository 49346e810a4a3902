// SPDX-License-Identifier: MIT
#include "virtual.h"

#include <inttypes.h>
#include <stdlib.h>

#include "device/compute/compute.h"
#include "stream.h"

/* The table of a reservation has an entry for each unit. */
#define MAX_SIZE (16ULL << 40)

/*
 * Mapping drops the runtime's lock on the way, and then relies on the tables being as they were.
 * So the calls that change those take this lock first.
 */
static pthread_mutex_t tables_lock = PTHREAD_MUTEX_INITIALIZER;

static void unlock_tables(const int *locked __always_unused)
{
	pthread_mutex_unlock(&tables_lock);
}

#define LOCK_TABLES()     \
	const int locked_ \
		__attribute__((cleanup(unlock_tables), unused)) = pthread_mutex_lock(&tables_lock)

static int round_size(size_t *size)
{
	if (!*size || *size > MAX_SIZE)
		return vrt_fail(-EINVAL, "%zu bytes is not a size that can be mapped", *size);
	*size = roundup(*size, VACCEL_MAPPING_UNIT);
	return 0;
}

int vaccel_address_reserve(vaccel_context_t handle, size_t size, void **ptr)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;
	struct vrt_segment *reservation;

	VRT_NEED(ptr);
	VRT_TRY(round_size(&size));
	VRT_TRY(vrt_context_get(handle, &context));
	VRT_TRY(vrt_segment_reserve(context, size, &reservation));
	reservation->units = calloc(size / VACCEL_MAPPING_UNIT + 1, sizeof(struct vrt_unit));
	if (!reservation->units) {
		vrt_segment_release(reservation);
		return vrt_no_memory();
	}
	VRT_TRY(vrt_allocator_adopt(reservation));
	*ptr = (void *)reservation->addr;
	return 0;
}

static struct vrt_segment *find_reservation(const void *ptr)
{
	struct vrt_segment *segment = vrt_segment_find((uintptr_t)ptr);

	if (segment && segment->units && TAILQ_FIRST(&segment->blocks)->state == VRT_BLOCK_LIVE)
		return segment;
	vrt_fail(-EINVAL, "%p is not a reserved address", ptr);
	return NULL;
}

int vaccel_address_release(void *ptr)
{
	LOCK_TABLES();
	VRT_CALL();
	struct vrt_segment *reservation = find_reservation(ptr);

	if (!reservation)
		return -EINVAL;
	if (reservation->addr != (uintptr_t)ptr)
		return vrt_fail(-EINVAL, "%p is inside the reservation at %p", ptr,
				(void *)reservation->addr);
	for (size_t i = 0; i < reservation->size / VACCEL_MAPPING_UNIT; i++)
		if (reservation->units[i].physical)
			return vrt_fail(-EINVAL, "memory is still mapped at %p",
					(void *)reservation->units[i].physical->addr);
	vrt_free(TAILQ_FIRST(&reservation->blocks));
	return 0;
}

static void release_physical(struct vrt_object *object)
{
	vrt_put(((struct vrt_physical *)object)->backing);
	free(object);
}

int vaccel_physical_create(vaccel_context_t handle, size_t size, vaccel_physical_t *created)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;
	VRT_AUTO struct vrt_physical *physical = NULL;

	VRT_NEED(created);
	VRT_TRY(round_size(&size));
	VRT_TRY(vrt_context_get(handle, &context));
	physical = vrt_new(sizeof(*physical), release_physical);
	if (!physical)
		return -ENOMEM;
	VRT_TRY(vrt_backing_create(context, size, &physical->backing));
	physical->size = physical->backing->used = size;
	VRT_TRY(vrt_handle_open(&physical->object, VRT_PHYSICAL));
	*created = physical->object.handle;
	return 0;
}

int vaccel_physical_destroy(vaccel_physical_t handle)
{
	VRT_CALL();
	struct vrt_physical *physical = vrt_handle_find(handle, VRT_PHYSICAL);

	if (!physical)
		return -EBADF;
	vrt_handle_close(&physical->object);
	return 0;
}

static int check_mapping(const struct vrt_segment *reservation, uint64_t addr, size_t size,
			 const struct vrt_physical *physical)
{
	if (size != physical->size)
		return vrt_fail(-EINVAL, "the memory has %" PRIu64 " bytes, not %zu",
				physical->size, size);
	if (addr % VACCEL_MAPPING_UNIT || size > reservation->addr + reservation->size - addr)
		return vrt_fail(-EINVAL, "%zu bytes at %p are not whole units of the reservation",
				size, (void *)addr);
	for (uint64_t at = addr; at < addr + size; at += VACCEL_MAPPING_UNIT)
		if (vrt_unit_at(reservation, at)->physical)
			return vrt_fail(-EINVAL, "%p is mapped already", (void *)at);
	if (physical->addr)
		return vrt_fail(-EOPNOTSUPP,
				"the memory is mapped at %p, and can have only one address",
				(void *)physical->addr);
	if (physical->backing->binding.context != reservation->context)
		return vrt_fail(-EOPNOTSUPP,
				"the memory and the addresses belong to different contexts");
	return 0;
}

static void set_units(struct vrt_segment *reservation, const struct vrt_physical *range,
		      struct vrt_physical *physical)
{
	for (uint64_t offset = 0; offset < range->size; offset += VACCEL_MAPPING_UNIT)
		vrt_unit_at(reservation, range->addr + offset)->physical = physical;
}

int vaccel_map(void *ptr, size_t size, vaccel_physical_t handle)
{
	LOCK_TABLES();
	VRT_CALL();
	VRT_AUTO struct vrt_physical *physical = vrt_handle_find(handle, VRT_PHYSICAL);
	struct vrt_segment *reservation;

	if (!physical)
		return -EBADF;
	vrt_get(physical);
	reservation = find_reservation(ptr);
	if (!reservation)
		return -EINVAL;
	VRT_TRY(round_size(&size));
	VRT_TRY(check_mapping(reservation, (uintptr_t)ptr, size, physical));
	VRT_TRY(vrt_backing_place(reservation, physical, (uintptr_t)ptr));
	physical->addr = (uintptr_t)ptr;
	physical->has_contents = true;
	physical->backing->mapped++;
	set_units(reservation, physical, vrt_get(physical));
	return 0;
}

static void unmap(struct vrt_segment *reservation, struct vrt_physical *physical)
{
	set_units(reservation, physical, NULL);
	physical->addr = 0;
	if (!--physical->backing->mapped)
		vrt_backing_unbind(reservation, physical->backing);
	vrt_put(physical);
}

/* To the checker, unmapping is a write by the host: all work on the memory must come before it. */
static int announce_unmap(struct vrt_context *context, const struct vrt_physical *physical)
{
	VRT_AUTO struct vrt_stream *stream = vrt_get(context->internal_stream);
	const struct vrt_access access = vrt_bytes((void *)physical->addr, physical->size,
						   VDEV_WRITE);
	struct vrt_command command = {
		.cmd.code = VACCEL_CMD_NOP, .name = "unmap", .accesses = &access, .access_count = 1
	};

	return vrt_submit(stream, &command) ?:
		       vrt_synchronize(vrt_stream_tail(stream), VACCEL_FOREVER);
}

int vaccel_unmap(void *ptr)
{
	LOCK_TABLES();
	VRT_CALL();
	struct vrt_segment *reservation = find_reservation(ptr);
	struct vrt_physical *physical;

	if (!reservation)
		return -EINVAL;
	physical = vrt_unit_at(reservation, (uintptr_t)ptr)->physical;
	if (!physical || physical->addr != (uintptr_t)ptr)
		return vrt_fail(-EINVAL, "%p is not the start of a mapping", ptr);
	/* A device that has failed can be unmapped too. The context may end during the wait. */
	announce_unmap(reservation->context, physical);
	if (vrt_segment_find((uintptr_t)ptr) == reservation)
		unmap(reservation, physical);
	return 0;
}

void vrt_reservation_clear(struct vrt_segment *reservation)
{
	for (size_t i = 0; i < reservation->size / VACCEL_MAPPING_UNIT; i++)
		if (reservation->units[i].physical)
			unmap(reservation, reservation->units[i].physical);
	free(reservation->units);
}

struct vrt_segment *vrt_reservation_resolve(const struct vrt_segment *reservation,
					    const struct vrt_access *access)
{
	struct vrt_physical *physical;
	uint64_t at = access->addr;

	do {
		physical = vrt_unit_at(reservation, at)->physical;
		if (!physical) {
			vrt_fail(-EFAULT,
				 "%" PRIu64 " bytes at %p reach %p, where nothing is mapped",
				 access->size, (void *)access->addr, (void *)at);
			return NULL;
		}
		at = physical->addr + physical->size;
	} while (at - access->addr < access->size);
	return &physical->backing->binding;
}
