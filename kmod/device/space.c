// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A context's address space: an AVL tree of bindings, whose depth stays under 24. */
#include "objects.h"

struct vdev_binding {
	struct vdev_range range;
	struct vdev_buffer *buffer; /* with a reference */
	struct vdev_binding *child[2]; /* lower and higher addresses */
	int height;
};

static int height(const struct vdev_binding *node)
{
	return node ? node->height : 0;
}

static void measure(struct vdev_binding *node)
{
	node->height = 1 + max(height(node->child[0]), height(node->child[1]));
}

/* Lift the child on @side above @node. */
static struct vdev_binding *rotate(struct vdev_binding *node, int side)
{
	struct vdev_binding *top = node->child[side];

	node->child[side] = top->child[!side];
	top->child[!side] = node;
	measure(node);
	measure(top);
	return top;
}

static struct vdev_binding *balance(struct vdev_binding *node)
{
	int side = height(node->child[1]) > height(node->child[0]);
	struct vdev_binding *tall = node->child[side];

	if (!tall || tall->height - height(node->child[!side]) < 2) {
		measure(node);
		return node;
	}
	if (tall->child[!side] && tall->child[!side]->height > height(tall->child[side]))
		node->child[side] = rotate(tall, !side);
	return rotate(node, side);
}

static struct vdev_binding *insert(struct vdev_binding *node, struct vdev_binding *binding)
{
	int side;

	if (!node)
		return binding;
	side = binding->range.addr > node->range.addr;
	node->child[side] = insert(node->child[side], binding);
	return balance(node);
}

static struct vdev_binding *erase(struct vdev_binding *node, struct vdev_binding *binding)
{
	struct vdev_binding *next;

	if (node != binding) {
		int side = binding->range.addr > node->range.addr;

		node->child[side] = erase(node->child[side], binding);
		return balance(node);
	}
	if (!node->child[1])
		return node->child[0];

	for (next = node->child[1]; next->child[0];)
		next = next->child[0];
	next->child[1] = erase(node->child[1], next);
	next->child[0] = node->child[0];
	return balance(next);
}

/* A binding that holds any address from @first to @last. */
static struct vdev_binding *find(const struct vdev_space *space, u64 first, u64 last)
{
	struct vdev_binding *node = space->root;

	while (node) {
		if (last < node->range.addr)
			node = node->child[0];
		else if (first >= node->range.addr + node->range.size)
			node = node->child[1];
		else
			break;
	}
	return node;
}

static void free_tree(struct vdev_binding *node)
{
	if (!node)
		return;
	free_tree(node->child[0]);
	free_tree(node->child[1]);
	vdev_buffer_put(node->buffer);
	vdev_host_free(node);
	vdev_host_cond_resched();
}

static int bind_locked(struct vdev_context *context, const struct vaccel_bind *bind)
{
	struct vdev_buffer *buffer = vdev_table_find(&context->buffers, bind->handle);
	struct vdev_space *space = &context->space;
	struct vdev_binding *binding;

	if (!buffer)
		return -ENOENT;
	if (bind->offset > buffer->size || bind->size > buffer->size - bind->offset)
		return -EINVAL;
	if ((bind->flags & VACCEL_BIND_WRITE) && (buffer->flags & VACCEL_BUFFER_READ_ONLY))
		return -EACCES;
	if (find(space, bind->addr, bind->addr + bind->size - 1))
		return -EEXIST;
	if (space->count == VDEV_MAX_BINDINGS)
		return -ENOSPC;

	binding = vdev_host_alloc(sizeof(*binding));
	if (!binding)
		return -ENOMEM;
	binding->range = (struct vdev_range){
		.addr = bind->addr,
		.size = bind->size,
		.mem = (u8 *)buffer->mem + bind->offset,
		.id = ++space->last_id,
		.rights = bind->flags,
	};
	binding->buffer = buffer;
	binding->height = 1;
	vdev_buffer_get(buffer);

	vdev_lock(&context->lock);
	space->root = insert(space->root, binding);
	space->count++;
	vdev_unlock(&context->lock);
	return 0;
}

int vdev_bind(struct vdev_context *context, const struct vaccel_bind *bind)
{
	int err;

	mutex_lock(&context->mutex);
	err = bind_locked(context, bind);
	mutex_unlock(&context->mutex);
	return err;
}

/* Once this returns, no engine touches the range. */
int vdev_unbind(struct vdev_context *context, u64 addr)
{
	struct vdev_space *space = &context->space;
	struct vdev_binding *binding;

	mutex_lock(&context->mutex);
	binding = find(space, addr, addr);
	if (!binding || binding->range.addr != addr) {
		mutex_unlock(&context->mutex);
		return -ENOENT;
	}
	vdev_lock(&context->lock);
	space->root = erase(space->root, binding);
	space->count--;
	WRITE_ONCE(space->generation, space->generation + 1);
	vdev_unlock(&context->lock);
	mutex_unlock(&context->mutex);

	vdev_sched_preempt(context->device, context);
	vdev_buffer_put(binding->buffer);
	vdev_host_free(binding);
	return 0;
}

void vdev_space_free(struct vdev_space *space)
{
	free_tree(space->root);
}

void vdev_translations_refresh(struct vdev_context *context, struct vdev_translations *cache)
{
	u64 generation = READ_ONCE(context->space.generation);

	if (cache->generation != generation)
		*cache = (struct vdev_translations){ .generation = generation };
}

const struct vdev_range *vdev_translate(struct vdev_context *context,
					struct vdev_translations *cache, u64 addr)
{
	struct vdev_range *range = NULL;
	struct vdev_binding *binding;

	for (unsigned int i = 0; i < VDEV_TRANSLATIONS; i++)
		if (addr - cache->ranges[i].addr < cache->ranges[i].size)
			return &cache->ranges[i];

	vdev_lock(&context->lock);
	binding = find(&context->space, addr, addr);
	if (binding) {
		range = &cache->ranges[cache->victim++ % VDEV_TRANSLATIONS];
		*range = binding->range;
	}
	vdev_unlock(&context->lock);
	return range;
}
