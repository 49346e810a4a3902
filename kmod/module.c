// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The module's parameters, and the devices that it starts with. */
#include <linux/sizes.h>

#include "driver.h"

#include "device/compute/compute.h"

#define DEFAULT_ENGINES 4U

static unsigned int device_count = 1;
module_param_named(devices, device_count, uint, 0444);
MODULE_PARM_DESC(devices, "Devices to start with, from 0 to 16 (default: 1)");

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
MODULE_PARM_DESC(isa, "Code path: auto, portable, avx2, avx512 or neon (default: auto)");

/* The code path that @name stands for, if this CPU has it. */
int vaccel_choose_isa(const char *name)
{
	for (int isa = VACCEL_ISA_NEON; isa >= VACCEL_ISA_PORTABLE; isa--) {
		bool wanted = sysfs_streq(name, "auto") || sysfs_streq(name, vdev_isa_name(isa));

		if (wanted && vaccel_cpu_has_isa(isa))
			return isa;
	}
	pr_err("isa=%.*s: this CPU has no such code path\n", (int)strcspn(name, "\n"), name);
	return -EINVAL;
}

bool vaccel_in_range(const char *name, unsigned int value, unsigned int most)
{
	if (value && value <= most)
		return true;
	pr_err("%s=%u: must be from 1 to %u\n", name, value, most);
	return false;
}

/* Filling @count devices of this size leaves the rest of the machine half of its memory. */
static unsigned int __init vaccel_share_mb(unsigned int count)
{
	return totalram_pages() / 2 / count / (SZ_1M / PAGE_SIZE);
}

static int __init vaccel_read_defaults(struct vaccel_settings *defaults)
{
	int isa = vaccel_choose_isa(isa_name);

	if (isa < 0 || !vaccel_in_range("hang_ms", hang_ms, UINT_MAX) ||
	    (device_count && !vaccel_in_range("devices", device_count, VACCEL_MAX_DEVICES)))
		return -EINVAL;
	if (max(engines_given, memory_given) > device_count) {
		pr_err("engines or memory_mb has more values than devices=%u\n", device_count);
		return -EINVAL;
	}

	*defaults = (struct vaccel_settings){
		.engines = min(num_online_cpus(), DEFAULT_ENGINES),
		.memory_mb = vaccel_share_mb(VACCEL_MAX_DEVICES),
		.hang_ms = hang_ms,
		.isa = isa,
	};
	return 0;
}

/* Each of the first devices' settings, all checked before any device starts. */
static int __init vaccel_read_settings(struct vaccel_settings next, struct vaccel_settings *each)
{
	next.memory_mb = vaccel_share_mb(device_count ?: 1);
	for (unsigned int i = 0; i < device_count; i++) {
		if (i < engines_given)
			next.engines = engines[i];
		if (i < memory_given)
			next.memory_mb = memory_mb[i];
		if (!vaccel_in_range("engines", next.engines, VDEV_MAX_ENGINES) ||
		    !vaccel_in_range("memory_mb", next.memory_mb, VACCEL_MAX_MEMORY_MB))
			return -EINVAL;
		each[i] = next;
	}
	return 0;
}

static void vaccel_stop(void)
{
	vaccel_slots_exit();
	vaccel_debugfs_exit();
	vaccel_driver_unregister();
}

static int __init vaccel_init(void)
{
	struct vaccel_settings defaults, each[VACCEL_MAX_DEVICES];
	int ret;

	BUILD_BUG_ON(!IS_ENABLED(CONFIG_64BIT));

	ret = vaccel_read_defaults(&defaults) ?: vaccel_read_settings(defaults, each);
	if (ret)
		return ret;

	vaccel_slots_init();
	ret = vaccel_driver_register();
	if (ret)
		return ret;

	vaccel_debugfs_init();
	for (unsigned int i = 0; i < device_count && !ret; i++)
		ret = PTR_ERR_OR_ZERO(vaccel_device_add(&each[i]));
	if (!ret)
		ret = vaccel_configfs_register(&defaults);
	if (ret)
		vaccel_stop();
	return ret;
}
module_init(vaccel_init);

static void __exit vaccel_exit(void)
{
	vaccel_configfs_unregister();
	vaccel_stop();
}
module_exit(vaccel_exit);

MODULE_DESCRIPTION("An AI accelerator that needs no hardware");
MODULE_LICENSE("Dual MIT/GPL");
