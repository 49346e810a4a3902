// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The platform driver: binding starts a device and gives it a node, and unbinding unplugs it. */
#include "driver.h"

/* How long a suspend waits for exported fences: the same as the freezer's default timeout. */
#define DRAIN_SECONDS 20

static int major;

static struct class vaccel_class = {
	.name = KBUILD_MODNAME,
	.dev_groups = vaccel_groups,
};

/* Also undoes a vaccel_plug() that failed half way. */
static void vaccel_unplug(struct vaccel_device *device)
{
	lockdep_assert_held(&device->lock);

	if (!IS_ERR_OR_NULL(device->node))
		device_unregister(device->node);
	device->node = NULL;
	while (!list_empty(&device->contexts))
		list_del_init(device->contexts.next);

	vdev_device_stop(device->vdev);
	vaccel_engines_join(device);
	vaccel_irq_free(device);
	vdev_device_put(device->vdev);
	device->vdev = NULL;
}

static int vaccel_plug(struct vaccel_device *device)
{
	int ret;

	lockdep_assert_held(&device->lock);

	ret = vaccel_irq_request(device);
	if (ret)
		return ret;

	ret = vaccel_engines_start(device);
	if (ret)
		return ret;

	device->node = device_create(&vaccel_class, &device->pdev->dev, MKDEV(major, device->id),
				     device->vdev, "%s", device->name);
	return PTR_ERR_OR_ZERO(device->node);
}

static int vaccel_probe(struct platform_device *pdev)
{
	struct vaccel_device *device = vaccel_device_find(pdev->id);
	struct vdev_device *vdev;
	int ret;

	/* driver_override can offer any platform device. */
	if (!device || device->pdev != pdev)
		return -ENODEV;

	ret = vdev_device_create(&device->config, &vdev);
	if (ret)
		return ret;

	mutex_lock(&device->lock);
	device->vdev = vdev;
	ret = vaccel_plug(device);
	if (ret)
		vaccel_unplug(device);
	mutex_unlock(&device->lock);
	return ret;
}

static VACCEL_REMOVE_TYPE vaccel_remove(struct platform_device *pdev)
{
	struct vaccel_device *device = vaccel_device_find(pdev->id);

	mutex_lock(&device->lock);
	vaccel_unplug(device);
	mutex_unlock(&device->lock);
	/* A report names the platform device, which may be about to go. */
	vaccel_reports_flush(&device->reports);
	return VACCEL_REMOVED;
}

/*
 * Drivers that suspend after this one may wait for our fences, so those signal before the engines
 * stop. User space is frozen, and exports no more. Work that no fence covers goes on at resume.
 */
static int vaccel_suspend(struct device *dev)
{
	if (!vaccel_fences_drain(DRAIN_SECONDS * HZ)) {
		dev_err(dev, "cannot suspend: exported fences are still pending after %d s\n",
			DRAIN_SECONDS);
		return -EBUSY;
	}
	vaccel_engines_park(vaccel_device_find(to_platform_device(dev)->id));
	return 0;
}

static int vaccel_resume(struct device *dev)
{
	vaccel_engines_unpark(vaccel_device_find(to_platform_device(dev)->id));
	return 0;
}

static DEFINE_SIMPLE_DEV_PM_OPS(vaccel_pm_ops, vaccel_suspend, vaccel_resume);

static struct platform_driver vaccel_driver = {
	.probe = vaccel_probe,
	.remove = vaccel_remove,
	.driver.name = KBUILD_MODNAME,
	.driver.pm = pm_sleep_ptr(&vaccel_pm_ops),
	.driver.probe_type = PROBE_FORCE_SYNCHRONOUS,
};

int vaccel_driver_register(void)
{
	int ret;

	major = register_chrdev(0, KBUILD_MODNAME, &vaccel_fops);
	if (major < 0)
		return major;

	ret = class_register(&vaccel_class);
	if (ret)
		goto unregister_chrdev;

	ret = platform_driver_register(&vaccel_driver);
	if (ret)
		goto unregister_class;
	return 0;

unregister_class:
	class_unregister(&vaccel_class);
unregister_chrdev:
	unregister_chrdev(major, KBUILD_MODNAME);
	return ret;
}

void vaccel_driver_unregister(void)
{
	platform_driver_unregister(&vaccel_driver);
	class_unregister(&vaccel_class);
	unregister_chrdev(major, KBUILD_MODNAME);
}
