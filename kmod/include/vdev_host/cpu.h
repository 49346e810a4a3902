/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the processor has beyond what its code path requires. */
#ifndef VDEV_HOST_CPU_H
#define VDEV_HOST_CPU_H

#include <linux/vaccel_ops.h>
#include <asm/cpufeature.h>

/* Whether it has VNNI's dot products of bytes, for vectors as wide as those of @isa. */
static inline bool vdev_host_has_vnni(enum vaccel_isa isa)
{
#ifdef CONFIG_X86_64
	if (isa == VACCEL_ISA_AVX512)
		return boot_cpu_has(X86_FEATURE_AVX512_VNNI);
	return isa == VACCEL_ISA_AVX2 && boot_cpu_has(X86_FEATURE_AVX_VNNI);
#else
	return false;
#endif
}

#endif
