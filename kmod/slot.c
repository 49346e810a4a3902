// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The slots: putting a platform device into one for the driver to bind to, and taking it out. */
#include <linux/debugfs.h>
#include <linux/dma-mapping.h>
#include <linux/sizes.h>

#include "driver.h"

#define POLL_US 50

static struct vaccel_device slots[VACCEL_MAX_DEVICES];
/* Guards each slot's @pdev and @config, which change only while no driver is bound to it. */
static DEFINE_MUTEX(slots_mutex);

/* The slot may be empty. */
struct vaccel_device *vaccel_device_find(unsigned int id)
{
	return id < VACCEL_MAX_DEVICES ? &slots[id] : NULL;
}

void vaccel_slots_init(void)
{
	for (unsigned int id = 0; id < VACCEL_MAX_DEVICES; id++) {
		struct vaccel_device *device = &slots[id];

		device->id = id;
		snprintf(device->name, sizeof(device->name), KBUILD_MODNAME "%u", id);
		mutex_init(&device->lock);
		INIT_LIST_HEAD(&device->contexts);
		vaccel_reports_init(&device->reports);
	}
}

static void vaccel_slot_configure(struct vaccel_device *device,
				  const struct vaccel_settings *settings)
{
	device->irq_delay_ms = 0;
	device->config = (struct vdev_config){
		.host = device,
		.memory = (u64)settings->memory_mb * SZ_1M,
		.page_size = PAGE_SIZE,
		.engines = settings->engines,
		.isa = settings->isa,
		.features = VACCEL_FEATURE_SYNC_FILE | VACCEL_FEATURE_DMA_BUF_EXPORT,
		.hang_ms = settings->hang_ms,
		.poll_us = num_online_cpus() > 1 ? POLL_US : 0,
	};
}

static int vaccel_slot_fill(struct vaccel_device *device)
{
	struct platform_device *pdev;
	int ret;

	/* A slot keeps its line, since what an earlier device left behind may still raise it. */
	ret = device->irq > 0 ? 0 : vaccel_irq_create(device);
	if (ret)
		return ret;

	pdev = platform_device_alloc(KBUILD_MODNAME, device->id);
	if (!pdev)
		return -ENOMEM;
	*pdev->dev.dma_mask = DMA_BIT_MASK(64);
	pdev->dev.coherent_dma_mask = DMA_BIT_MASK(64);

	device->pdev = pdev;
	ret = platform_device_add(pdev);
	/* The driver core logs why a probe failed, but does not fail the device for it. */
	if (!ret && !READ_ONCE(device->vdev)) {
		platform_device_del(pdev);
		ret = -ENODEV;
	}
	if (ret) {
		device->pdev = NULL;
		platform_device_put(pdev);
		return ret;
	}
	vaccel_debugfs_add(device);
	return 0;
}

/* Start a device in the first empty slot, or give -ENOSPC. */
struct vaccel_device *vaccel_device_add(const struct vaccel_settings *settings)
{
	struct vaccel_device *device = slots;
	int ret = -ENOSPC;

	mutex_lock(&slots_mutex);
	while (device < slots + VACCEL_MAX_DEVICES && device->pdev)
		device++;
	if (device < slots + VACCEL_MAX_DEVICES) {
		vaccel_slot_configure(device, settings);
		ret = vaccel_slot_fill(device);
	}
	mutex_unlock(&slots_mutex);
	return ret ? ERR_PTR(ret) : device;
}

/* This unbinds the driver first, so it is as safe as that. */
void vaccel_device_remove(struct vaccel_device *device)
{
	mutex_lock(&slots_mutex);
	debugfs_remove(device->debugfs);
	platform_device_unregister(device->pdev);
	device->pdev = NULL;
	mutex_unlock(&slots_mutex);
}

void vaccel_slots_exit(void)
{
	for (unsigned int id = 0; id < VACCEL_MAX_DEVICES; id++)
		if (slots[id].pdev)
			vaccel_device_remove(&slots[id]);

	/* A closing eventfd may still be withdrawing its notifiers, with interrupts off. */
	synchronize_rcu();
	/* What is released late may still raise a line. */
	vaccel_flush_deferred();
	for (unsigned int id = 0; id < VACCEL_MAX_DEVICES; id++)
		if (slots[id].irq > 0)
			vaccel_irq_destroy(&slots[id]);
}
