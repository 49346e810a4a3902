// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Buffer handles to dma-bufs, and back. Any buffer can pass from one vaccel context to another.
 *
 * A buffer must have one set of fences, however often it is exported. So a handle holds the
 * dma-buf that it was imported from or first exported as, and each export gives that again. The
 * buffer itself cannot hold it, since the dma-buf holds the buffer.
 */
#include "driver.h"

VACCEL_IMPORT_NS("DMA_BUF");

/* Where in &vaccel_context.dma_bufs a handle has its writable or its read-only dma-buf. */
static unsigned long vaccel_slot(u32 handle, bool read_only)
{
	return 2UL * handle + read_only;
}

/* Have the handle hold a reference to @dma_buf. */
static int vaccel_hold_locked(struct vaccel_context *context, u32 handle, struct dma_buf *dma_buf)
{
	unsigned long slot = vaccel_slot(handle, vaccel_dma_buf_flags(dma_buf));
	int ret;

	lockdep_assert_held(&context->lock);
	ret = xa_insert(&context->dma_bufs, slot, dma_buf, VACCEL_GFP);
	if (!ret)
		get_dma_buf(dma_buf);
	return ret;
}

int vaccel_buffer_destroy(struct vaccel_context *context, struct vaccel_destroy *args)
{
	int ret;

	mutex_lock(&context->lock);
	ret = vdev_request(context->vdev, VACCEL_IOCTL_BUFFER_DESTROY, args);
	for (int read_only = 0; read_only < 2; read_only++) {
		struct dma_buf *held;

		held = xa_erase(&context->dma_bufs, vaccel_slot(args->handle, read_only));
		if (held)
			dma_buf_put(held);
	}
	mutex_unlock(&context->lock);
	return ret;
}

/* The context is closing. */
void vaccel_dma_bufs_release(struct vaccel_context *context)
{
	struct dma_buf *held;
	unsigned long slot;

	xa_for_each(&context->dma_bufs, slot, held)
		dma_buf_put(held);
	xa_destroy(&context->dma_bufs);
}

/* One of our own buffers, for an importer who may only read it. */
struct vaccel_view {
	struct vdev_buffer base;
	struct vdev_buffer *origin;
};

static void vaccel_view_release(struct vdev_buffer *buffer)
{
	struct vaccel_view *view = container_of(buffer, struct vaccel_view, base);

	vdev_buffer_put(view->origin);
	kfree(view);
}

static struct vdev_buffer *vaccel_import_own(struct vdev_buffer *origin, u32 flags)
{
	struct vaccel_view *view;

	if (!(flags & ~origin->flags)) {
		vdev_buffer_get(origin);
		return origin;
	}

	view = kzalloc(sizeof(*view), VACCEL_GFP);
	if (!view)
		return ERR_PTR(-ENOMEM);
	vdev_buffer_get(origin);
	view->origin = origin;
	vdev_buffer_init(&view->base, origin->mem, origin->size, flags, vaccel_view_release);
	return &view->base;
}

static int vaccel_add_imported(struct vaccel_context *context, struct vdev_buffer *buffer,
			       struct dma_buf *dma_buf, u32 *handle)
{
	int ret;

	mutex_lock(&context->lock);
	ret = vdev_buffer_add(context->vdev, buffer, handle);
	if (!ret) {
		struct vaccel_destroy undo = { .handle = *handle };

		ret = vaccel_hold_locked(context, *handle, dma_buf);
		if (ret)
			vdev_request(context->vdev, VACCEL_IOCTL_BUFFER_DESTROY, &undo);
	}
	mutex_unlock(&context->lock);
	return ret;
}

int vaccel_buffer_import(struct vaccel_context *context, struct vaccel_buffer_fd *args)
{
	struct dma_buf *dma_buf = dma_buf_get(args->fd);
	struct vdev_buffer *buffer;
	int ret;

	if (IS_ERR(dma_buf))
		return PTR_ERR(dma_buf);

	args->flags |= vaccel_dma_buf_flags(dma_buf);
	buffer = vaccel_exported_buffer(dma_buf);
	if (buffer)
		buffer = vaccel_import_own(buffer, args->flags);
	else
		buffer = vaccel_import_create(context->dev, dma_buf, args->flags);

	ret = PTR_ERR_OR_ZERO(buffer);
	if (!ret) {
		args->size = buffer->size;
		ret = vaccel_add_imported(context, buffer, dma_buf, &args->handle);
		vdev_buffer_put(buffer);
	}
	dma_buf_put(dma_buf);
	return ret;
}

/* The dma-buf with these rights of @buffer, which is @handle's, with a reference. */
static struct dma_buf *vaccel_dma_buf_of_locked(struct vaccel_context *context, u32 handle,
						struct vdev_buffer *buffer, u32 flags)
{
	struct dma_buf *dma_buf = xa_load(&context->dma_bufs, vaccel_slot(handle, flags));
	struct dma_buf *twin = xa_load(&context->dma_bufs, vaccel_slot(handle, !flags));
	int ret;

	if (dma_buf) {
		get_dma_buf(dma_buf);
		return dma_buf;
	}

	/* The file's mode makes the export read-only, so export the view's own buffer. */
	if (buffer->release == vaccel_view_release)
		buffer = container_of(buffer, struct vaccel_view, base)->origin;
	dma_buf = vaccel_export_create(buffer, flags, twin);
	if (IS_ERR(dma_buf))
		return dma_buf;

	ret = vaccel_hold_locked(context, handle, dma_buf);
	if (ret) {
		dma_buf_put(dma_buf);
		return ERR_PTR(ret);
	}
	return dma_buf;
}

struct file *vaccel_buffer_export(struct vaccel_context *context, struct vaccel_buffer_fd *args)
{
	struct dma_buf *dma_buf = ERR_PTR(-ENOENT);
	struct vdev_buffer *buffer;

	mutex_lock(&context->lock);
	buffer = vdev_buffer_find(context->vdev, args->handle);
	if (buffer) {
		args->flags |= buffer->flags & VACCEL_BUFFER_READ_ONLY;
		args->size = buffer->size;
		dma_buf = vaccel_dma_buf_of_locked(context, args->handle, buffer, args->flags);
		vdev_buffer_put(buffer);
	}
	mutex_unlock(&context->lock);
	return IS_ERR(dma_buf) ? ERR_CAST(dma_buf) : dma_buf->file;
}
