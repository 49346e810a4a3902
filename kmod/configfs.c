// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Devices made at run time, as null_blk's are: each directory under vaccel/ in configfs holds the
 * settings of one, and its "power" file adds and removes it.
 */
#include <linux/configfs.h>

#include "driver.h"

#include "device/compute/compute.h"

/*
 * Distributions build configfs as a module. modprobe loads that first; these references are weak so
 * that a plain insmod works without it too.
 */
#pragma weak config_group_init
#pragma weak config_item_init_type_name
#pragma weak config_item_put
#pragma weak configfs_register_subsystem
#pragma weak configfs_unregister_subsystem

/* arm64's loader can put the address of a missing symbol into data, but not into an instruction. */
static struct {
	typeof(config_group_init) *group_init;
	typeof(config_item_init_type_name) *item_init;
	typeof(config_item_put) *item_put;
	typeof(configfs_register_subsystem) *add;
	typeof(configfs_unregister_subsystem) *remove;
} configfs __used = {
	.group_init = config_group_init,
	.item_init = config_item_init_type_name,
	.item_put = config_item_put,
	.add = configfs_register_subsystem,
	.remove = configfs_unregister_subsystem,
};

/**
 * struct vaccel_item - one directory
 * @item: configfs's part of it.
 * @lock: guards what follows.
 * @settings: fixed while the power is on.
 * @device: set while the power is on.
 */
struct vaccel_item {
	struct config_item item;
	struct mutex lock; /* see above */
	struct vaccel_settings settings;
	struct vaccel_device *device;
};

/* What a new directory starts with. */
static struct vaccel_settings initial;

static struct vaccel_item *to_vaccel_item(struct config_item *item)
{
	return container_of(item, struct vaccel_item, item);
}

static int vaccel_item_set(struct vaccel_item *self, unsigned int *setting, unsigned int value)
{
	int ret;

	mutex_lock(&self->lock);
	ret = self->device ? -EBUSY : 0;
	if (!ret)
		WRITE_ONCE(*setting, value);
	mutex_unlock(&self->lock);
	return ret;
}

/* A setting that is a number from 1 to @most. */
#define NUMBER_ATTR(name, most)                                                                   \
	static ssize_t vaccel_item_##name##_show(struct config_item *item, char *page)            \
	{                                                                                         \
		return sysfs_emit(page, "%u\n", READ_ONCE(to_vaccel_item(item)->settings.name));  \
	}                                                                                         \
	static ssize_t vaccel_item_##name##_store(struct config_item *item, const char *text,     \
						  size_t size)                                    \
	{                                                                                         \
		struct vaccel_item *self = to_vaccel_item(item);                                  \
		unsigned int value;                                                               \
		bool valid = !kstrtouint(text, 0, &value) && vaccel_in_range(#name, value, most); \
		return valid ? vaccel_item_set(self, &self->settings.name, value) ?: size :       \
			       -EINVAL;                                                           \
	}                                                                                         \
	CONFIGFS_ATTR(vaccel_item_, name)

NUMBER_ATTR(engines, VDEV_MAX_ENGINES);
NUMBER_ATTR(memory_mb, VACCEL_MAX_MEMORY_MB);
NUMBER_ATTR(hang_ms, UINT_MAX);

static ssize_t vaccel_item_isa_show(struct config_item *item, char *page)
{
	return sysfs_emit(page, "%s\n",
			  vdev_isa_name(READ_ONCE(to_vaccel_item(item)->settings.isa)));
}

static ssize_t vaccel_item_isa_store(struct config_item *item, const char *text, size_t size)
{
	struct vaccel_item *self = to_vaccel_item(item);
	int isa = vaccel_choose_isa(text);

	return isa < 0 ? isa : vaccel_item_set(self, &self->settings.isa, isa) ?: size;
}
CONFIGFS_ATTR(vaccel_item_, isa);

static int vaccel_item_switch(struct vaccel_item *self, bool on)
{
	struct vaccel_device *device = NULL;

	mutex_lock(&self->lock);
	if (on)
		device = self->device ?: vaccel_device_add(&self->settings);
	else if (self->device)
		vaccel_device_remove(self->device);
	if (!IS_ERR(device))
		WRITE_ONCE(self->device, device);
	mutex_unlock(&self->lock);
	return PTR_ERR_OR_ZERO(device);
}

static ssize_t vaccel_item_power_show(struct config_item *item, char *page)
{
	return sysfs_emit(page, "%d\n", !!READ_ONCE(to_vaccel_item(item)->device));
}

static ssize_t vaccel_item_power_store(struct config_item *item, const char *text, size_t size)
{
	bool on;

	return kstrtobool(text, &on) ?: vaccel_item_switch(to_vaccel_item(item), on) ?: size;
}
CONFIGFS_ATTR(vaccel_item_, power);

static ssize_t vaccel_item_index_show(struct config_item *item, char *page)
{
	struct vaccel_device *device = READ_ONCE(to_vaccel_item(item)->device);

	return sysfs_emit(page, "%d\n", device ? device->id : -1);
}
CONFIGFS_ATTR_RO(vaccel_item_, index);

static struct configfs_attribute *vaccel_item_attrs[] = {
	&vaccel_item_attr_engines,
	&vaccel_item_attr_memory_mb,
	&vaccel_item_attr_hang_ms,
	&vaccel_item_attr_isa,
	&vaccel_item_attr_power,
	&vaccel_item_attr_index,
	NULL,
};

static void vaccel_item_release(struct config_item *item)
{
	kfree(to_vaccel_item(item));
}

static struct configfs_item_operations vaccel_item_ops = { .release = vaccel_item_release };

static const struct config_item_type vaccel_item_type = {
	.ct_owner = THIS_MODULE,
	.ct_item_ops = &vaccel_item_ops,
	.ct_attrs = vaccel_item_attrs,
};

static struct config_item *vaccel_item_make(struct config_group *group, const char *name)
{
	struct vaccel_item *self = kzalloc(sizeof(*self), GFP_KERNEL);

	if (!self)
		return ERR_PTR(-ENOMEM);
	mutex_init(&self->lock);
	self->settings = initial;
	configfs.item_init(&self->item, name, &vaccel_item_type);
	return &self->item;
}

/* By now configfs refuses writes to the directory's files, so the power stays off. */
static void vaccel_item_drop(struct config_group *group, struct config_item *item)
{
	vaccel_item_switch(to_vaccel_item(item), false);
	configfs.item_put(item);
}

static struct configfs_group_operations vaccel_root_ops = {
	.make_item = vaccel_item_make,
	.drop_item = vaccel_item_drop,
};

static const struct config_item_type vaccel_root_type = {
	.ct_owner = THIS_MODULE,
	.ct_group_ops = &vaccel_root_ops,
};

static struct configfs_subsystem vaccel_subsystem = {
	.su_group.cg_item = { .ci_namebuf = KBUILD_MODNAME, .ci_type = &vaccel_root_type },
};

int vaccel_configfs_register(const struct vaccel_settings *defaults)
{
	if (!configfs.add) {
		pr_info("configfs is not loaded, so no device can be added at run time\n");
		return 0;
	}
	initial = *defaults;
	configfs.group_init(&vaccel_subsystem.su_group);
	mutex_init(&vaccel_subsystem.su_mutex);
	return configfs.add(&vaccel_subsystem);
}

/* Each directory holds the module, so none is left. */
void vaccel_configfs_unregister(void)
{
	if (configfs.remove)
		configfs.remove(&vaccel_subsystem);
}
