// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Controls in debugfs, with which an operator makes a device misbehave under other processes. */
#include <linux/debugfs.h>
#include <linux/uaccess.h>

#include "driver.h"

/* Fences must still signal in time, for a suspend among others. */
#define MAX_IRQ_DELAY_MS 10000

static struct dentry *root;

/* The words of `vaccel inject`. */
static const char *const fault_names[] = {
	[VACCEL_INJECT_NONE] = "none",	   [VACCEL_INJECT_FAULT] = "fail-command",
	[VACCEL_INJECT_HANG] = "hang",	   [VACCEL_INJECT_LOST_INTERRUPT] = "lose-interrupt",
	[VACCEL_INJECT_UNPLUG] = "unplug",
};

static int vaccel_inject_locked(struct vaccel_device *device, u64 id, struct vaccel_inject *inject)
{
	struct vaccel_context *context;

	list_for_each_entry(context, &device->contexts, node)
		if (vdev_context_id(context->vdev) == id)
			return vdev_request_check(context->vdev, VACCEL_IOCTL_INJECT, inject) ?:
				       vdev_request(context->vdev, VACCEL_IOCTL_INJECT, inject);
	return -ENOENT;
}

/* CONTEXT KIND [NTH] */
static int vaccel_inject_parse(int count, char **words, u64 *id, struct vaccel_inject *inject)
{
	int kind;

	if (count < 2 || count > 3 || kstrtou64(words[0], 10, id) ||
	    (count == 3 && kstrtou64(words[2], 10, &inject->nth)))
		return -EINVAL;
	kind = match_string(fault_names, ARRAY_SIZE(fault_names), words[1]);
	if (kind < 0)
		return kind;
	inject->kind = kind;
	return 0;
}

static ssize_t vaccel_inject_write(struct file *file, const char __user *user, size_t size,
				   loff_t *position)
{
	struct vaccel_device *device = file->private_data;
	struct vaccel_inject inject = { .nth = 1, .delay_ms = device->config.hang_ms };
	char line[64] = {}, **words;
	int count, ret;
	u64 id;

	if (size >= sizeof(line))
		return -EINVAL;
	if (copy_from_user(line, user, size))
		return -EFAULT;
	words = argv_split(GFP_KERNEL, line, &count);
	if (!words)
		return -ENOMEM;
	ret = vaccel_inject_parse(count, words, &id, &inject);
	argv_free(words);
	if (ret)
		return ret;

	mutex_lock(&device->lock);
	ret = vaccel_inject_locked(device, id, &inject);
	mutex_unlock(&device->lock);
	return ret ?: size;
}

static const struct file_operations vaccel_inject_fops = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.write = vaccel_inject_write,
};

static int vaccel_reset_set(void *data, u64 value)
{
	struct vaccel_device *device = data;
	struct vaccel_context *context;
	int ret;

	if (value != 1)
		return -EINVAL;

	mutex_lock(&device->lock);
	ret = device->vdev ? 0 : -ENODEV;
	list_for_each_entry(context, &device->contexts, node)
		vdev_context_unplug(context->vdev);
	mutex_unlock(&device->lock);
	if (!ret)
		pr_warn("%s: reset through debugfs\n", device->name);
	return ret;
}
DEFINE_DEBUGFS_ATTRIBUTE(vaccel_reset_fops, NULL, vaccel_reset_set, "%llu\n");

static int vaccel_irq_delay_get(void *data, u64 *value)
{
	struct vaccel_device *device = data;

	*value = READ_ONCE(device->irq_delay_ms);
	return 0;
}

static int vaccel_irq_delay_set(void *data, u64 value)
{
	struct vaccel_device *device = data;

	if (value > MAX_IRQ_DELAY_MS)
		return -EINVAL;
	WRITE_ONCE(device->irq_delay_ms, value);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(vaccel_irq_delay_fops, vaccel_irq_delay_get, vaccel_irq_delay_set,
			 "%llu\n");

/* The files last as long as the platform device, whether or not the driver is bound. */
void vaccel_debugfs_add(struct vaccel_device *device)
{
	struct dentry *dir = debugfs_create_dir(device->name, root);

	debugfs_create_file("inject", 0200, dir, device, &vaccel_inject_fops);
	debugfs_create_file_unsafe("reset", 0200, dir, device, &vaccel_reset_fops);
	debugfs_create_file_unsafe("irq_delay_ms", 0600, dir, device, &vaccel_irq_delay_fops);
	device->debugfs = dir;
}

void vaccel_debugfs_init(void)
{
	root = debugfs_create_dir(KBUILD_MODNAME, NULL);
}

void vaccel_debugfs_exit(void)
{
	debugfs_remove(root);
}
