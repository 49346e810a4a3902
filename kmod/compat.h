/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The driver is written for the newest kernel. This gives older ones the same names: see probe.c. */
#ifndef VACCEL_COMPAT_H
#define VACCEL_COMPAT_H

#include <linux/dma-buf.h>
#include <linux/eventfd.h>
#include <linux/mm.h>
#include <linux/platform_device.h>
#include <linux/version.h>
#include <linux/workqueue.h>

#include "probed.h"

#ifdef VACCEL_HAS_URING_CMD_H
#include <linux/io_uring/cmd.h>
#else
#include <linux/io_uring.h>
#endif

/* MODULE_IMPORT_NS() takes a string on some kernels, and a bare name on others. */
#define VACCEL_IMPORT_NS(name) MODULE_INFO(import_ns, name)

/* What &platform_driver.remove returns. */
#ifdef VACCEL_HAS_VOID_REMOVE
#define VACCEL_REMOVE_TYPE void
#define VACCEL_REMOVED
#else
#define VACCEL_REMOVE_TYPE int
#define VACCEL_REMOVED 0
#endif

#ifndef VACCEL_HAS_DMA_BUF_VMAP_UNLOCKED
#define dma_buf_vmap_unlocked dma_buf_vmap
#define dma_buf_vunmap_unlocked dma_buf_vunmap
#define dma_buf_map_attachment_unlocked dma_buf_map_attachment
#define dma_buf_unmap_attachment_unlocked dma_buf_unmap_attachment
#endif

/* The &struct dma_buf_attach_ops of an importer that pins. Its memory never moves. */
#ifdef VACCEL_HAS_MOVE_NOTIFY
static inline void vaccel_ignore_move(struct dma_buf_attachment *attachment)
{
}

#define VACCEL_PINNED_ATTACH_OPS .move_notify = vaccel_ignore_move
#else
#define VACCEL_PINNED_ATTACH_OPS .invalidate_mappings = NULL
#endif

#ifndef VACCEL_HAS_VM_FLAGS_SET
#define vm_flags_set(vma, flags) ((vma)->vm_flags |= (flags))
#define vm_flags_clear(vma, flags) ((vma)->vm_flags &= ~(flags))
#endif

#ifdef VACCEL_HAS_URING_CMD_SQE
#define vaccel_uring_payload(command) ((const void *)(command)->sqe->cmd)
#else
#define vaccel_uring_payload(command) ((command)->cmd)
#endif

#ifdef VACCEL_HAS_EVENTFD_SIGNAL_COUNT
#define eventfd_signal(eventfd) eventfd_signal(eventfd, 1)
#endif

#ifndef VACCEL_HAS_SYSTEM_DFL_WQ
#define system_dfl_wq system_unbound_wq
#endif

#if defined(CONFIG_ARM64) && defined(VACCEL_HAS_FPU_H)
#include <linux/fpu.h>
#elif defined(CONFIG_ARM64)
#define kernel_fpu_begin kernel_neon_begin
#define kernel_fpu_end kernel_neon_end
#endif

/*
 * A pin for reading would miss the copy that the owner's next write makes: make that copy now. No
 * header shows whether the kernel does so itself, and doing it twice is harmless.
 */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
static inline int vaccel_pin_unshared(unsigned long start, int count, unsigned int flags,
				      struct page **pages)
{
	int pinned = pin_user_pages_fast(start, count, flags | FOLL_WRITE, pages);

	if (pinned != -EFAULT || flags & FOLL_WRITE)
		return pinned;
	return pin_user_pages_fast(start, 1, flags, pages);
}

#define pin_user_pages_fast vaccel_pin_unshared
#endif

#endif
