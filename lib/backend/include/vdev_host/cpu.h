/* SPDX-License-Identifier: MIT */
/* What the processor has beyond what its code path requires. */
#ifndef VDEV_HOST_CPU_H
#define VDEV_HOST_CPU_H

#include <linux/vaccel_ops.h>
#include <vdev_host/base.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* Whether it has VNNI's dot products of bytes, for vectors as wide as those of @isa. */
static inline bool vdev_host_has_vnni(enum vaccel_isa isa)
{
#ifdef __x86_64__
	/* Clang has no name for this feature, and a hypervisor makes asking for it slow. */
	static _Atomic int avx_vnni = -1;

	if (avx_vnni < 0) {
		unsigned int eax = 0, ebx, ecx, edx;

		__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx);
		avx_vnni = !!(eax & bit_AVXVNNI);
	}
	if (isa == VACCEL_ISA_AVX512)
		return __builtin_cpu_supports("avx512vnni");
	return isa == VACCEL_ISA_AVX2 && avx_vnni;
#else
	return false;
#endif
}

#endif
