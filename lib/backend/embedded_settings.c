// SPDX-License-Identifier: MIT
/* The embedded devices' settings, from the environment. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/compute/compute.h"
#include "embedded.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define DEFAULT_MAX_ENGINES 16
#define DEFAULT_HANG_MS 60000
/* How long an idle engine spins. tools/bench/spin.py builds and compares other values. */
#ifndef POLL_US
#define POLL_US 50
#endif
#define MAX_MEMORY_MB (1U << 24)

bool vrt_engines_share_cpu;

static __printf(2, 3) int refuse(char *why, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(why, VRT_BACKEND_WHY_SIZE, format, args);
	va_end(args);
	return -EINVAL;
}

/* Read @count numbers from 1 to @most: a list of that many, or one for all, else @fallback. */
static int read_numbers(const char *name, unsigned int count, u32 fallback, u32 most, u32 *values,
			char *why)
{
	const char *text = getenv(name), *next = text;
	unsigned int given = 0;

	values[0] = fallback;
	while (text && *text) {
		char *end;
		unsigned long value = strtoul(next, &end, 10);

		if (*next < '0' || *next > '9' || (*end && *end != ',') || !value || value > most)
			return refuse(why, "%s=%.64s: expected a number from 1 to %u", name, text,
				      most);
		if (given < count)
			values[given] = value;
		given++;
		if (!*end)
			break;
		next = end + 1;
	}

	if (given > 1 && given != count)
		return refuse(why, "%s=%.64s: %u values, where there should be %s%u", name, text,
			      given, count > 1 ? "1 or " : "", count);
	for (unsigned int i = max(given, 1U); i < count; i++)
		values[i] = values[0];
	return 0;
}

enum vaccel_isa vrt_best_isa(void)
{
#ifdef __x86_64__
	unsigned int eax, ebx, ecx = 0, edx;

	__get_cpuid(1, &eax, &ebx, &ecx, &edx);
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (ecx & bit_F16C))
		return __builtin_cpu_supports("avx512f") ? VACCEL_ISA_AVX512 : VACCEL_ISA_AVX2;
	return VACCEL_ISA_PORTABLE;
#else
	return VACCEL_ISA_NEON;
#endif
}

static int read_isa(enum vaccel_isa *isa, char *why)
{
	const char *text = getenv("VACCEL_ISA");
	enum vaccel_isa best = vrt_best_isa();

	*isa = best;
	if (!text || !*text)
		return 0;
	for (*isa = VACCEL_ISA_PORTABLE; *isa <= VACCEL_ISA_NEON; ++*isa) {
		if (strcmp(text, vdev_isa_name(*isa)))
			continue;
		if (*isa != VACCEL_ISA_PORTABLE &&
		    (*isa == VACCEL_ISA_NEON) != (best == VACCEL_ISA_NEON))
			return refuse(why, "VACCEL_ISA=%s is for another kind of CPU", text);
		if (*isa > best)
			return refuse(why, "VACCEL_ISA=%s: this CPU has nothing above %s", text,
				      vdev_isa_name(best));
		return 0;
	}
	return refuse(why, "VACCEL_ISA=%.64s: expected %s, %s, %s or %s", text,
		      vdev_isa_name(VACCEL_ISA_PORTABLE), vdev_isa_name(VACCEL_ISA_AVX2),
		      vdev_isa_name(VACCEL_ISA_AVX512), vdev_isa_name(VACCEL_ISA_NEON));
}

static u32 usable_cpus(void)
{
	cpu_set_t set;

	/* It fails only where there are more CPUs than the set holds. */
	return sched_getaffinity(0, sizeof(set), &set) ? CPU_SETSIZE : CPU_COUNT(&set);
}

/* A container is often given a share of the machine's CPU time rather than some of its CPUs. */
static u32 cpu_quota(void)
{
	FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
	unsigned long quota, period;
	u32 cpus = U32_MAX;

	if (!file)
		return cpus;
	if (fscanf(file, "%lu %lu", &quota, &period) == 2 && quota && period)
		cpus = DIV_ROUND_UP(quota, period);
	fclose(file);
	return cpus;
}

int vrt_embedded_settings(struct vdev_config configs[VACCEL_MAX_DEVICES], unsigned int *count,
			  char why[VRT_BACKEND_WHY_SIZE])
{
	u32 engines[VACCEL_MAX_DEVICES] = { 0 }, memory_mb[VACCEL_MAX_DEVICES] = { 0 };
	u32 hang_ms[VACCEL_MAX_DEVICES] = { 0 }, devices, cpus = usable_cpus();
	u64 page_size = sysconf(_SC_PAGESIZE);
	/* Half of the machine's, so that a program that fills the device gets an error, and lives. */
	u32 default_mb = min(sysconf(_SC_PHYS_PAGES) * page_size >> 21, (u64)MAX_MEMORY_MB);
	u32 default_engines = min_t(u32, min(cpus, cpu_quota()), DEFAULT_MAX_ENGINES);
	enum vaccel_isa isa;

	if (read_numbers("VACCEL_DEVICES", 1, 1, VACCEL_MAX_DEVICES, &devices, why) ||
	    read_numbers("VACCEL_ENGINES", devices, default_engines, VDEV_MAX_ENGINES, engines,
			 why) ||
	    read_numbers("VACCEL_MEMORY_MB", devices, default_mb, MAX_MEMORY_MB, memory_mb, why) ||
	    read_numbers("VACCEL_HANG_MS", devices, DEFAULT_HANG_MS, U32_MAX, hang_ms, why) ||
	    read_isa(&isa, why))
		return -EINVAL;

	for (u32 i = 0; i < devices; i++)
		configs[i] = (struct vdev_config){
			.memory = (u64)memory_mb[i] << 20,
			.page_size = page_size,
			.engines = engines[i],
			.isa = isa,
			.hang_ms = hang_ms[i],
			.poll_us = cpus > 1 ? POLL_US : 0,
		};
	vrt_engines_share_cpu = cpus == 1;
	*count = devices;
	return 0;
}
