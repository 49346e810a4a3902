// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * What this kernel's interfaces look like. Distributions backport, so its version does not tell.
 * Kbuild compiles this file once for each PROBE_NAME, and defines VACCEL_HAS_NAME in probed.h if
 * that works. The file is no part of the module.
 */

#ifdef PROBE_VOID_REMOVE
#include <linux/platform_device.h>
static_assert(__same_type(((struct platform_driver *)NULL)->remove,
			  void (*)(struct platform_device *)));
#endif

#ifdef PROBE_DMA_BUF_VMAP_UNLOCKED
#include <linux/dma-buf.h>
static_assert(sizeof(typeof(dma_buf_vmap_unlocked) *));
#endif

#ifdef PROBE_MOVE_NOTIFY
#include <linux/dma-buf.h>
static_assert(sizeof_field(struct dma_buf_attach_ops, move_notify));
#endif

#ifdef PROBE_VM_FLAGS_SET
#include <linux/mm.h>
static_assert(sizeof(typeof(vm_flags_set) *));
#endif

#ifdef PROBE_FPU_H
#include <linux/fpu.h>
#endif

#ifdef PROBE_URING_CMD_H
#include <linux/io_uring/cmd.h>
#endif

#ifdef PROBE_URING_CMD_SQE
#if __has_include("linux/io_uring/cmd.h")
#include <linux/io_uring/cmd.h>
#else
#include <linux/io_uring.h>
#endif
static_assert(sizeof_field(struct io_uring_cmd, sqe));
#endif

#ifdef PROBE_EVENTFD_SIGNAL_COUNT
#include <linux/eventfd.h>
static_assert(sizeof(eventfd_signal(NULL, 1)));
#endif

#ifdef PROBE_SYSTEM_DFL_WQ
#include <linux/workqueue.h>
static_assert(sizeof(system_dfl_wq));
#endif
