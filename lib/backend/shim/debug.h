/* SPDX-License-Identifier: MIT */
/* The hooks for lockdep, tracepoints and the kernel's log, which a process does not have. */
#ifndef VRT_SHIM_DEBUG_H
#define VRT_SHIM_DEBUG_H

#include "base.h"

#define vdev_host_signalling_begin() false
#define vdev_host_signalling_end(cookie) ((void)(cookie))

static inline void shim_trace(const void *host __always_unused, ...)
{
}

#define vdev_host_report_fault shim_trace
#define vdev_host_trace_submit shim_trace
#define vdev_host_trace_start shim_trace
#define vdev_host_trace_end shim_trace
#define vdev_host_trace_interrupt shim_trace

#endif
