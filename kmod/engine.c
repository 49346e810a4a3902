// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The threads that the device runs on, and their use of the processor. */
#include <linux/dma-fence.h>
#include <linux/kthread.h>

#include "driver.h"

#if defined(CONFIG_X86_64)
#include <asm/fpu/api.h>

#define MXCSR_DENORMALS_ARE_ZERO BIT(6)
#define MXCSR_FLUSH_TO_ZERO BIT(15)

bool vaccel_cpu_has_isa(enum vaccel_isa isa)
{
	bool avx2 = boot_cpu_has(X86_FEATURE_AVX2) && boot_cpu_has(X86_FEATURE_FMA) &&
		    boot_cpu_has(X86_FEATURE_F16C) && cpu_has_xfeatures(XFEATURE_MASK_YMM, NULL);

	if (isa == VACCEL_ISA_AVX512)
		return avx2 && boot_cpu_has(X86_FEATURE_AVX512F) &&
		       cpu_has_xfeatures(XFEATURE_MASK_AVX512, NULL);
	return isa == VACCEL_ISA_AVX2 ? avx2 : isa == VACCEL_ISA_PORTABLE;
}

/* The floating-point mode is not restored: the next user of the registers loads its own. */
void vdev_host_vector_begin(void)
{
	u32 mode = MXCSR_DEFAULT | MXCSR_DENORMALS_ARE_ZERO | MXCSR_FLUSH_TO_ZERO;

	kernel_fpu_begin();
	asm volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

void vdev_host_vector_end(void)
{
	kernel_fpu_end();
}
#elif defined(CONFIG_ARM64)
#include <asm/neon.h>

#define FPCR_FLUSH_TO_ZERO BIT(24)

bool vaccel_cpu_has_isa(enum vaccel_isa isa)
{
	return (isa == VACCEL_ISA_PORTABLE || isa == VACCEL_ISA_NEON) && cpu_has_neon();
}

void vdev_host_vector_begin(void)
{
	kernel_fpu_begin();
	write_sysreg(FPCR_FLUSH_TO_ZERO, fpcr);
}

void vdev_host_vector_end(void)
{
	write_sysreg(0, fpcr);
	kernel_fpu_end();
}
#else
#error vaccel needs x86-64 or arm64
#endif

struct vaccel_engine {
	struct vdev_device *vdev;
	unsigned int index;
	struct task_struct *thread;
};

/* Not freezable: after the freezer, another driver's suspend may wait for a fence of ours. */
static int vaccel_engine_thread(void *data)
{
	struct vaccel_engine *engine = data;

	vdev_engine_run(engine->vdev, engine->index);
	return 0;
}

int vaccel_engines_start(struct vaccel_device *device)
{
	device->engines = kcalloc(device->config.engines, sizeof(*device->engines), GFP_KERNEL);
	if (!device->engines)
		return -ENOMEM;

	for (unsigned int i = 0; i < device->config.engines; i++) {
		struct vaccel_engine *engine = &device->engines[i];
		struct task_struct *thread;

		engine->vdev = device->vdev;
		engine->index = i;
		thread = kthread_create(vaccel_engine_thread, engine, "%s/%u", device->name, i);
		if (IS_ERR(thread))
			return PTR_ERR(thread);

		/* It returns when the device stops, which is before it is joined. */
		engine->thread = get_task_struct(thread);
		wake_up_process(thread);
	}
	return 0;
}

/* The device has been stopped. */
void vaccel_engines_join(struct vaccel_device *device)
{
	if (!device->engines)
		return;

	for (unsigned int i = 0; i < device->config.engines && device->engines[i].thread; i++) {
		kthread_stop(device->engines[i].thread);
		put_task_struct(device->engines[i].thread);
	}
	kfree(device->engines);
	device->engines = NULL;
}

/* Stop the engines where they are, even inside an operation, and return once they have stopped. */
void vaccel_engines_park(struct vaccel_device *device)
{
	for (unsigned int i = 0; i < device->config.engines; i++)
		kthread_park(device->engines[i].thread);
}

void vaccel_engines_unpark(struct vaccel_device *device)
{
	for (unsigned int i = 0; i < device->config.engines; i++)
		kthread_unpark(device->engines[i].thread);
}

/* Whether the caller is an engine that is to stop, which it does in vdev_host_cond_resched(). */
bool vaccel_engine_should_park(void)
{
	return current->flags & PF_KTHREAD && kthread_should_park();
}

void vdev_host_cond_resched(void)
{
	if (vaccel_engine_should_park())
		kthread_parkme();
	cond_resched();
}

void vdev_host_yield(void)
{
	cond_resched();
}

bool vdev_host_signalling_begin(void)
{
	return dma_fence_begin_signalling();
}

void vdev_host_signalling_end(bool cookie)
{
	dma_fence_end_signalling(cookie);
}
