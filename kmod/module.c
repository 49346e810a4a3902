// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The "board": the module's parameters, and the platform devices that they describe. */
#include <linux/dma-mapping.h>
#include <linux/sizes.h>

#include "driver.h"

#include "device/compute/compute.h"

#define DEFAULT_ENGINES 4U
#define MAX_MEMORY_MB SZ_1M
#define POLL_US 50

static unsigned int device_count = 1;
module_param_named(devices, device_count, uint, 0444);
MODULE_PARM_DESC(devices, "Number of devices, up to 16 (default: 1)");

static unsigned int engines[VACCEL_MAX_DEVICES], engines_given;
module_param_array(engines, uint, &engines_given, 0444);
MODULE_PARM_DESC(engines, "Threads of each device; the last repeats (default: CPUs, up to 4)");

static unsigned int memory_mb[VACCEL_MAX_DEVICES], memory_given;
module_param_array(memory_mb, uint, &memory_given, 0444);
MODULE_PARM_DESC(memory_mb, "MiB of each device; the last repeats (default: all share RAM / 2)");

static unsigned int hang_ms = 10000;
module_param(hang_ms, uint, 0444);
MODULE_PARM_DESC(hang_ms, "One command's budget of engine time, in ms (default: 10000)");

static char isa_name[16] = "auto";
module_param_string(isa, isa_name, sizeof(isa_name), 0444);
MODULE_PARM_DESC(isa, "Code path: auto, portable, avx2 or avx512 (default: auto)");

static struct vaccel_device devices[VACCEL_MAX_DEVICES];

struct vaccel_device *vaccel_device_find(unsigned int id)
{
	return id < device_count ? &devices[id] : NULL;
}

static int __init vaccel_choose_isa(void)
{
	for (int isa = VACCEL_ISA_AVX512; isa >= VACCEL_ISA_PORTABLE; isa--) {
		bool wanted = !strcmp(isa_name, "auto") || !strcmp(isa_name, vdev_isa_name(isa));

		if (wanted && vaccel_cpu_has_isa(isa))
			return isa;
	}
	pr_err("isa=%s: this CPU has no such code path\n", isa_name);
	return -EINVAL;
}

static bool __init vaccel_in_range(const char *name, unsigned int value, unsigned int most)
{
	if (value && value <= most)
		return true;
	pr_err("%s=%u: must be from 1 to %u\n", name, value, most);
	return false;
}

static int __init vaccel_configure(void)
{
	unsigned int threads = min(num_online_cpus(), DEFAULT_ENGINES);
	int isa = vaccel_choose_isa();
	unsigned int megabytes;

	if (isa < 0 || !vaccel_in_range("devices", device_count, VACCEL_MAX_DEVICES) ||
	    !vaccel_in_range("hang_ms", hang_ms, UINT_MAX))
		return -EINVAL;
	if (max(engines_given, memory_given) > device_count) {
		pr_err("engines or memory_mb has more values than devices=%u\n", device_count);
		return -EINVAL;
	}

	/* Filling every device must leave the rest of the machine its memory. */
	megabytes = totalram_pages() / 2 / device_count / (SZ_1M / PAGE_SIZE);

	for (unsigned int i = 0; i < device_count; i++) {
		if (i < engines_given)
			threads = engines[i];
		if (i < memory_given)
			megabytes = memory_mb[i];
		if (!vaccel_in_range("engines", threads, VDEV_MAX_ENGINES) ||
		    !vaccel_in_range("memory_mb", megabytes, MAX_MEMORY_MB))
			return -EINVAL;

		devices[i].id = i;
		devices[i].config = (struct vdev_config){
			.host = &devices[i],
			.memory = (u64)megabytes * SZ_1M,
			.page_size = PAGE_SIZE,
			.engines = threads,
			.isa = isa,
			.features = VACCEL_FEATURE_SYNC_FILE | VACCEL_FEATURE_DMA_BUF_EXPORT,
			.hang_ms = hang_ms,
			.poll_us = num_online_cpus() > 1 ? POLL_US : 0,
		};
	}
	return 0;
}

static int __init vaccel_device_add(struct vaccel_device *device)
{
	struct platform_device_info info = {
		.name = KBUILD_MODNAME,
		.id = device->id,
		.dma_mask = DMA_BIT_MASK(64),
	};
	int ret;

	snprintf(device->name, sizeof(device->name), KBUILD_MODNAME "%u", device->id);
	mutex_init(&device->lock);
	INIT_LIST_HEAD(&device->contexts);
	vaccel_reports_init(&device->reports);
	ret = vaccel_irq_create(device);
	if (ret)
		return ret;

	device->pdev = platform_device_register_full(&info);
	if (IS_ERR(device->pdev))
		vaccel_irq_destroy(device);
	return PTR_ERR_OR_ZERO(device->pdev);
}

static void vaccel_devices_remove(unsigned int count)
{
	/* A closing eventfd may still be withdrawing its notifiers, with interrupts off. */
	synchronize_rcu();
	/* What is released late may still be attached to a device, or raise its line. */
	vaccel_flush_deferred();
	while (count--) {
		vaccel_reports_flush(&devices[count].reports);
		platform_device_unregister(devices[count].pdev);
		vaccel_irq_destroy(&devices[count]);
	}
}

static int __init vaccel_init(void)
{
	unsigned int added;
	int ret;

	BUILD_BUG_ON(!IS_ENABLED(CONFIG_64BIT));

	ret = vaccel_configure();
	if (ret)
		return ret;

	for (added = 0; added < device_count; added++) {
		ret = vaccel_device_add(&devices[added]);
		if (ret)
			goto remove_devices;
	}

	ret = vaccel_driver_register();
	if (ret)
		goto remove_devices;

	/* The driver core logs why a probe failed, but would let insmod succeed. */
	for (unsigned int i = 0; i < device_count; i++) {
		if (!devices[i].vdev) {
			ret = -ENODEV;
			goto unregister_driver;
		}
	}
	vaccel_debugfs_create();
	return 0;

unregister_driver:
	vaccel_driver_unregister();
remove_devices:
	vaccel_devices_remove(added);
	return ret;
}
module_init(vaccel_init);

static void __exit vaccel_exit(void)
{
	vaccel_debugfs_remove();
	vaccel_driver_unregister();
	vaccel_devices_remove(device_count);
}
module_exit(vaccel_exit);

MODULE_DESCRIPTION("An AI accelerator that needs no hardware");
MODULE_LICENSE("Dual MIT/GPL");
