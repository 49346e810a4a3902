/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_DEVICE_H
#define VACCEL_DEVICE_H

#include <vaccel/base.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Devices and contexts
 *
 * The runtime uses /dev/vaccelN if it can open one, and the embedded device if
 * not. VACCEL_BACKEND=kernel or embedded insists on one. VACCEL_TRANSPORT=io_uring
 * or ioctl insists on one way of reaching /dev/vaccelN.
 *
 * A context owns streams and memory on one device. Each device has a default
 * context, made on demand. A thread has one current context, and at first none;
 * VACCEL_CURRENT then means the default context of device 0.
 */

#define VACCEL_MAX_DEVICES 16

/**
 * struct vaccel_device_info - a device and its use by all processes
 * @size: of this structure.
 * @engines: threads that execute commands.
 * @backend: "kernel" or "embedded".
 * @name: "/dev/vaccel0" or "embedded device 0".
 * @isa_name: "avx512", "avx2", "neon" or "portable".
 * @isa: the same, as an &enum vaccel_isa.
 * @max_priority: stream priorities run from 0 to this, the most urgent.
 * @memory_total: in bytes.
 * @memory_used: in bytes.
 * @commands: completed so far.
 * @busy_ns: engine time so far.
 */
struct vaccel_device_info {
	uint32_t size;
	uint32_t engines;
	const char *backend;
	const char *name;
	const char *isa_name;
	uint32_t isa;
	int32_t max_priority;
	uint64_t memory_total;
	uint64_t memory_used;
	uint64_t commands;
	uint64_t busy_ns;
};

/*
 * Counting does not open a device: a child forked afterwards can still use them.
 * Return: 0; -ENODEV, or the errno of the node or of io_uring, if VACCEL_BACKEND=kernel or
 * VACCEL_TRANSPORT cannot be met; or -EINVAL if either has an unknown value.
 */
int vaccel_device_count(int *count);

/**
 * vaccel_select_devices() - hide and renumber the devices, for the whole process
 * @devices: the machine's numbers for what become devices 0, 1 and so on. The list ends early
 *	at a number that names no device, as CUDA_VISIBLE_DEVICES does.
 * @count: how many there are. With 0, all are hidden.
 *
 * Return: 0, -EBUSY once a device has been opened, or -EINVAL if one is named twice.
 */
int vaccel_select_devices(const int *devices, size_t count);

/* Describe a device, which opens it. Return: 0 or -ENODEV. */
int vaccel_device_get_info(int device, struct vaccel_device_info *info);

/*
 * Wait for all that this process has queued on the device.
 * Return: 0, -ENODEV, or a wait's errors.
 */
int vaccel_device_synchronize(int device, int64_t timeout_ns);

/* Destroy the device's default context. Its next use makes a new one. Return: 0 or -ENODEV. */
int vaccel_device_reset(int device);

/*
 * Make the device's default context current; get the current context's device, or 0.
 * Return: 0 or -ENODEV.
 */
int vaccel_set_device(int device);
int vaccel_get_device(int *device);

/**
 * struct vaccel_context_info - a context
 * @size: of this structure.
 * @device: where it is.
 * @default_stream: for work that names no stream.
 * @internal_stream: where blocking copies run, behind no other work.
 * @is_default: whether it is its device's default context.
 */
struct vaccel_context_info {
	uint32_t size;
	int32_t device;
	vaccel_stream_t default_stream;
	vaccel_stream_t internal_stream;
	bool is_default;
};

/*
 * A new context. It does not become current.
 * Return: 0, -ENODEV, or -ENOSPC past the device's limit of contexts.
 */
int vaccel_context_create(int device, vaccel_context_t *context);

/* The device's default context, made if need be. Return: as vaccel_context_create(). */
int vaccel_context_get_default(int device, vaccel_context_t *context);

/**
 * vaccel_context_destroy() - cancel a context's work, and free what it owns
 * @context: one from vaccel_context_create().
 *
 * Its streams and device memory go. Host memory lasts until it is freed.
 *
 * Return: 0, -EBADF, or -EPERM for a default context.
 */
int vaccel_context_destroy(vaccel_context_t context);

/* Return: 0 or -EBADF. */
int vaccel_context_get_info(vaccel_context_t context, struct vaccel_context_info *info);

/* Wait for the work queued so far on all its streams. Return: 0, -EBADF, or a wait's errors. */
int vaccel_context_synchronize(vaccel_context_t context, int64_t timeout_ns);

/* Setting 0 leaves the thread with none. Return: 0 or -EBADF. */
int vaccel_context_set_current(vaccel_context_t context);

/* Return: 0, or -ENXIO if the thread has none, or a destroyed one. */
int vaccel_context_get_current(vaccel_context_t *context);

/**
 * enum vaccel_fault - what can be made to go wrong
 * @VACCEL_FAULT_NONE: withdraw the faults that have not struck.
 * @VACCEL_FAULT_ALLOC: an allocation gives -ENOMEM.
 * @VACCEL_FAULT_COMMAND: a command fails its stream with -EFAULT.
 * @VACCEL_FAULT_HANG: a command hangs, and its stream is reset with -ETIME.
 * @VACCEL_FAULT_LOST_INTERRUPT: a completion goes unreported, until the watchdog
 *	fails its stream with -ECOMM.
 * @VACCEL_FAULT_UNPLUG: the device disappears: everything gives -ENODEV.
 */
enum vaccel_fault {
	VACCEL_FAULT_NONE,
	VACCEL_FAULT_ALLOC,
	VACCEL_FAULT_COMMAND,
	VACCEL_FAULT_HANG,
	VACCEL_FAULT_LOST_INTERRUPT,
	VACCEL_FAULT_UNPLUG,
};

/**
 * vaccel_context_inject() - plan a fault in one context; needs no privilege
 * @context: the context.
 * @fault: what happens.
 * @nth: to which allocation, or to which copy, fill or operator, from now; from 1.
 *
 * Return: 0, -EBADF, or -EINVAL for an unknown fault or an @nth of 0.
 */
int vaccel_context_inject(vaccel_context_t context, enum vaccel_fault fault, uint64_t nth);

VACCEL_END_DECLS

#endif
