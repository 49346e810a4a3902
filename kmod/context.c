// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The device node. Each open is a context, and its ioctls carry requests in and out. */
#include <linux/file.h>
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "driver.h"

static int vaccel_open(struct inode *inode, struct file *file)
{
	struct vaccel_device *device = vaccel_device_find(iminor(inode));
	struct vaccel_context *context;
	int ret;

	if (!device)
		return -ENODEV;

	context = kzalloc(sizeof(*context), VACCEL_GFP);
	if (!context)
		return -ENOMEM;
	context->device = device;
	mutex_init(&context->lock);
	xa_init_flags(&context->dma_bufs, XA_FLAGS_ACCOUNT);

	mutex_lock(&device->lock);
	ret = device->vdev ? vdev_context_open(device->vdev, &context->vdev) : -ENODEV;
	if (!ret) {
		context->dev = get_device(&device->pdev->dev);
		list_add_tail(&context->node, &device->contexts);
	}
	mutex_unlock(&device->lock);
	if (ret) {
		kfree(context);
		return ret;
	}

	file->private_data = context;
	return nonseekable_open(inode, file);
}

static int vaccel_release(struct inode *inode, struct file *file)
{
	struct vaccel_context *context = file->private_data;

	mutex_lock(&context->device->lock);
	list_del(&context->node);
	mutex_unlock(&context->device->lock);

	vdev_context_close(context->vdev);
	vaccel_dma_bufs_release(context);
	put_device(context->dev);
	kfree(context);
	/* So that the memory is free, and the module can go, as soon as close() returns. */
	vaccel_flush_deferred();
	return 0;
}

/* Check and carry out a request that makes no descriptor. */
int vaccel_call(struct vaccel_context *context, unsigned int code, union vaccel_request *request)
{
	int ret = vdev_request_check(context->vdev, code, request);

	if (ret)
		return ret;

	switch (code) {
	case VACCEL_IOCTL_BUFFER_REGISTER:
		return vaccel_buffer_register(context, &request->buffer_register);
	case VACCEL_IOCTL_BUFFER_IMPORT:
		return vaccel_buffer_import(context, &request->buffer_fd);
	case VACCEL_IOCTL_BUFFER_DESTROY:
		return vaccel_buffer_destroy(context, &request->destroy);
	case VACCEL_IOCTL_TIMELINE_IMPORT:
		return vaccel_timeline_import(context, &request->timeline);
	case VACCEL_IOCTL_SYNC_FILE_IMPORT:
		return vaccel_fence_import(context, &request->timeline);
	case VACCEL_IOCTL_WAIT:
		return vaccel_wait(context, &request->wait);
	case VACCEL_IOCTL_ARM:
		return vaccel_arm(context, &request->arm);
	default:
		return vdev_request(context->vdev, code, request);
	}
}

static bool vaccel_is_export(unsigned int code)
{
	return code == VACCEL_IOCTL_BUFFER_EXPORT || code == VACCEL_IOCTL_TIMELINE_EXPORT ||
	       code == VACCEL_IOCTL_SYNC_FILE_EXPORT;
}

/* Check and carry out a request that makes a file, which is to become descriptor @fd. */
static struct file *vaccel_export(struct vaccel_context *context, unsigned int code,
				  union vaccel_request *request, int fd)
{
	int ret = vdev_request_check(context->vdev, code, request);

	if (ret)
		return ERR_PTR(ret);

	if (code == VACCEL_IOCTL_BUFFER_EXPORT) {
		request->buffer_fd.fd = fd;
		return vaccel_buffer_export(context, &request->buffer_fd);
	}

	request->timeline.fd = fd;
	if (code == VACCEL_IOCTL_TIMELINE_EXPORT)
		return vaccel_timeline_export(context, &request->timeline);
	return vaccel_fence_export(context, &request->timeline);
}

/* A structure that is too large for &union vaccel_request does not compile. */
#define FITTING(code) ((code) + BUILD_BUG_ON_ZERO(_IOC_SIZE(code) > VACCEL_REQUEST_SIZE))

/* In the order of their numbers. */
static const unsigned int vaccel_ioctls[] = {
	FITTING(VACCEL_IOCTL_QUERY),
	FITTING(VACCEL_IOCTL_USAGE),
	FITTING(VACCEL_IOCTL_BUFFER_CREATE),
	FITTING(VACCEL_IOCTL_BUFFER_REGISTER),
	FITTING(VACCEL_IOCTL_BUFFER_IMPORT),
	FITTING(VACCEL_IOCTL_BUFFER_EXPORT),
	FITTING(VACCEL_IOCTL_BUFFER_DESTROY),
	FITTING(VACCEL_IOCTL_BIND),
	FITTING(VACCEL_IOCTL_UNBIND),
	FITTING(VACCEL_IOCTL_QUEUE_CREATE),
	FITTING(VACCEL_IOCTL_QUEUE_STATUS),
	FITTING(VACCEL_IOCTL_QUEUE_DESTROY),
	FITTING(VACCEL_IOCTL_RING),
	FITTING(VACCEL_IOCTL_TIMELINE_CREATE),
	FITTING(VACCEL_IOCTL_TIMELINE_EXPORT),
	FITTING(VACCEL_IOCTL_TIMELINE_IMPORT),
	FITTING(VACCEL_IOCTL_TIMELINE_DESTROY),
	FITTING(VACCEL_IOCTL_SYNC_FILE_EXPORT),
	FITTING(VACCEL_IOCTL_SYNC_FILE_IMPORT),
	FITTING(VACCEL_IOCTL_SIGNAL),
	FITTING(VACCEL_IOCTL_WAIT),
	FITTING(VACCEL_IOCTL_ARM),
	FITTING(VACCEL_IOCTL_INJECT),
};

/* This build's code for the caller's ioctl, whose structure may have another size; or 0. */
static unsigned int vaccel_ioctl_find(unsigned int cmd)
{
	unsigned int code, nr = _IOC_NR(cmd);

	if (nr >= ARRAY_SIZE(vaccel_ioctls))
		return 0;
	code = vaccel_ioctls[array_index_nospec(nr, ARRAY_SIZE(vaccel_ioctls))];
	return (code ^ cmd) & ~IOCSIZE_MASK ? 0 : code;
}

static int vaccel_copy_out(void __user *user, const union vaccel_request *request,
			   unsigned int code)
{
	return code & IOC_OUT && copy_to_user(user, request, _IOC_SIZE(code)) ? -EFAULT : 0;
}

static int vaccel_copy_in(union vaccel_request *request, unsigned int code, void __user *user,
			  size_t user_size)
{
	size_t size = _IOC_SIZE(code);
	int ret;

	/* No structure has grown yet, so each is as short as it may be. */
	if (user_size < size)
		return -EINVAL;
	if (!(code & IOC_IN))
		return clear_user(user, user_size) ? -EFAULT : 0;

	ret = copy_struct_from_user(request, size, user, user_size);
	if (ret)
		return ret;
	/* Check that the result can be written back, before the request creates anything. */
	return vaccel_copy_out(user, request, code);
}

static int vaccel_ioctl_export(struct vaccel_context *context, unsigned int code,
			       union vaccel_request *request, void __user *user)
{
	int fd = get_unused_fd_flags(O_CLOEXEC);
	struct file *exported;
	int ret;

	if (fd < 0)
		return fd;

	exported = vaccel_export(context, code, request, fd);
	ret = PTR_ERR_OR_ZERO(exported);
	if (ret)
		goto put_fd;

	ret = vaccel_copy_out(user, request, code);
	if (ret)
		goto put_file;

	/* Last, because it cannot be taken back. */
	fd_install(fd, exported);
	return 0;

put_file:
	fput(exported);
put_fd:
	put_unused_fd(fd);
	return ret;
}

static long vaccel_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct vaccel_context *context = file->private_data;
	unsigned int code = vaccel_ioctl_find(cmd);
	void __user *user = (void __user *)arg;
	union vaccel_request request = { .words = {} };
	int ret;

	if (!code)
		return -ENOTTY;
	ret = vaccel_copy_in(&request, code, user, _IOC_SIZE(cmd));
	if (ret)
		return ret;

	if (vaccel_is_export(code))
		return vaccel_ioctl_export(context, code, &request, user);
	return vaccel_call(context, code, &request) ?: vaccel_copy_out(user, &request, code);
}

const struct file_operations vaccel_fops = {
	.owner = THIS_MODULE,
	.open = vaccel_open,
	.release = vaccel_release,
	.unlocked_ioctl = vaccel_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = vaccel_mmap,
	.uring_cmd = vaccel_uring_cmd,
	.show_fdinfo = vaccel_show_fdinfo,
};
