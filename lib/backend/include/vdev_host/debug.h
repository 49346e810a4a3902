/* SPDX-License-Identifier: MIT */
/* The hooks for lockdep, tracepoints and the kernel's log, which a process does not have. */
#ifndef VDEV_HOST_DEBUG_H
#define VDEV_HOST_DEBUG_H

#include "base.h"

struct vdev_fault;

static inline bool vdev_host_signalling_begin(void)
{
	return false;
}

static inline void vdev_host_signalling_end(bool cookie __always_unused)
{
}

static inline void vdev_host_report_fault(void *host __always_unused,
					  const struct vdev_fault *fault __always_unused)
{
}

static inline void vdev_host_trace_submit(void *host __always_unused, u64 context __always_unused,
					  u32 queue __always_unused, u64 tail __always_unused)
{
}

static inline void vdev_host_trace_start(void *host __always_unused, u64 context __always_unused,
					 u32 queue __always_unused, u64 point __always_unused,
					 u32 code __always_unused)
{
}

static inline void vdev_host_trace_end(void *host __always_unused, u64 context __always_unused,
				       u32 queue __always_unused, u64 point __always_unused,
				       int error __always_unused)
{
}

static inline void vdev_host_trace_interrupt(void *host __always_unused,
					     unsigned int waiters __always_unused)
{
}

#endif
