/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
#ifndef _UAPI_LINUX_VACCEL_H
#define _UAPI_LINUX_VACCEL_H

#include <linux/ioctl.h>
#include <linux/types.h>

/**
 * DOC: Growth rules
 *
 * Each open of /dev/vaccelN is one context: an address space, with its own
 * buffers, queues and timelines. Handles belong to the context and are never 0.
 *
 * - Structures have the same layout everywhere, and only grow at their end.
 * - The size in an ioctl number is the caller's size. A longer structure is
 *   taken if its unknown tail is zero (else E2BIG); one shorter than the first
 *   version gets EINVAL. Zero in a new field keeps the old behaviour.
 *   A structure that is only output gets its unknown tail zeroed.
 * - Padding and unknown flags must be zero, in commands too (else EINVAL).
 * - Arrays carry the stride of their elements, which follow the same rules.
 * - New descriptors are close-on-exec.
 * - Once the device is gone, requests that would start something get ENODEV.
 */

#define VACCEL_UAPI_VERSION 1

/**
 * DOC: Addresses
 *
 * A device address has 48 bits. Inside a called list, the top 16 bits may name
 * a base instead: base N (from 1) is entry N - 1 of the call's table, and the
 * low bits are an offset from it.
 */
#define VACCEL_ADDR_BITS 48
#define VACCEL_ADDR_MASK ((1ULL << VACCEL_ADDR_BITS) - 1)
#define VACCEL_MAX_BASES 1024

/**
 * enum vaccel_cmd_code - what a ring entry does
 * @VACCEL_CMD_NOP: nothing.
 * @VACCEL_CMD_COPY: copy bytes. Where ranges overlap, the result is unspecified.
 * @VACCEL_CMD_FILL: repeat an 8-byte pattern; the last repeat may be cut short.
 * @VACCEL_CMD_SIGNAL: raise a user timeline that this context created.
 * @VACCEL_CMD_WAIT: hold the queue until a timeline reaches a point.
 * @VACCEL_CMD_TIMESTAMP: store CLOCK_MONOTONIC, in nanoseconds, as a __u64.
 * @VACCEL_CMD_OP: run the &struct vaccel_op of <linux/vaccel_ops.h>.
 * @VACCEL_CMD_CALL: run a list of commands, which holds no call, wait or signal.
 */
enum vaccel_cmd_code {
	VACCEL_CMD_NOP,
	VACCEL_CMD_COPY,
	VACCEL_CMD_FILL,
	VACCEL_CMD_SIGNAL,
	VACCEL_CMD_WAIT,
	VACCEL_CMD_TIMESTAMP,
	VACCEL_CMD_OP,
	VACCEL_CMD_CALL,
};

/**
 * struct vaccel_cmd - one entry of a ring or a list
 * @code: an &enum vaccel_cmd_code.
 * @flags: none yet.
 * @profile: 0, or the address of a &struct vaccel_profile for the device to
 *	fill before the command completes.
 * @copy: for VACCEL_CMD_COPY.
 * @copy.dst: where to.
 * @copy.src: where from.
 * @copy.size: in bytes.
 * @fill: for VACCEL_CMD_FILL.
 * @fill.dst: where.
 * @fill.pattern: the 8 bytes, as they lie in memory.
 * @fill.size: in bytes.
 * @sync: for VACCEL_CMD_SIGNAL and VACCEL_CMD_WAIT.
 * @sync.point: the value.
 * @sync.timeline: the handle.
 * @timestamp: for VACCEL_CMD_TIMESTAMP.
 * @timestamp.dst: where.
 * @op: for VACCEL_CMD_OP.
 * @op.addr: where the description is.
 * @op.size: its bytes, up to the end of its last operand.
 * @call: for VACCEL_CMD_CALL.
 * @call.list: an array of commands.
 * @call.bases: a table of __u64 addresses.
 * @call.count: entries in the list.
 * @call.base_count: and in the table.
 * @words: the whole payload. What the command does not use must be zero, which C does not
 *         promise of an initializer that names a smaller member.
 *
 * What a command points to must stay unchanged until the command completes.
 */
struct vaccel_cmd {
	__u32 code;
	__u32 flags;
	__u64 profile;
	union {
		struct {
			__u64 dst;
			__u64 src;
			__u64 size;
		} copy;
		struct {
			__u64 dst;
			__u64 pattern;
			__u64 size;
		} fill;
		struct {
			__u64 point;
			__u32 timeline;
		} sync;
		struct {
			__u64 dst;
		} timestamp;
		struct {
			__u64 addr;
			__u32 size;
		} op;
		struct {
			__u64 list;
			__u64 bases;
			__u32 count;
			__u32 base_count;
		} call;
		__u64 words[6];
	};
};

/**
 * struct vaccel_profile - when and where a command ran
 * @start_ns: CLOCK_MONOTONIC when the queue reached it.
 * @end_ns: CLOCK_MONOTONIC when it ended.
 * @engines: a bit for each engine that worked on it.
 * @busy_ns: engine time, summed over those engines.
 */
struct vaccel_profile {
	__u64 start_ns;
	__u64 end_ns;
	__u64 engines;
	__u64 busy_ns;
};

#define VACCEL_MAX_QUEUES 4096

/**
 * struct vaccel_doorbell - a context's doorbell area, mapped at offset 0
 * @need_wakeup: set by the device while no engine watches this area.
 * @pad0: unused.
 * @summary: bit i is set when @rung[i] may be non-zero.
 * @pad1: unused.
 * @rung: bit q % 64 of word q / 64 is set when @tail[q] may have moved.
 * @tail: how many commands were ever submitted to each queue.
 *
 * Command n of a queue (from 0) is entry n % depth of its ring, and may be
 * written once the queue's timeline has passed n - depth. To submit: write the
 * entries, store the tail with release order, atomically set the bit in @rung
 * and then the one in @summary, issue a full barrier, and read @need_wakeup.
 * Only if that is set, ring with VACCEL_IOCTL_RING. A tail that moves back, or
 * more than a ring ahead, faults the queue.
 */
struct vaccel_doorbell {
	__u32 need_wakeup;
	__u32 pad0[15];
	__u64 summary;
	__u64 pad1[7];
	__u64 rung[VACCEL_MAX_QUEUES / 64];
	__u64 tail[VACCEL_MAX_QUEUES];
};

#define VACCEL_DOORBELL_OFFSET 0

/**
 * struct vaccel_timeline_state - a timeline, as its read-only mapping shows it
 * @value: every point up to this one is over. Read it first, with acquire order.
 * @failed_point: 0, or the first point that failed. Later ones failed too.
 * @error: the negative errno of the failed points.
 * @pad: zero.
 *
 * A queue's timeline counts its completed commands. Failure is final, and sets
 * @value to all ones. A queue fails with EFAULT (address), EINVAL (command or
 * ring), ERANGE (an index in a tensor), ETIME (hung), ECOMM (interrupt lost),
 * EDEADLK (a wait that an exported fence may not depend on), ECANCELED
 * (destroyed), ENODEV (device gone), or the error of a point that it waited on.
 */
struct vaccel_timeline_state {
	__u64 value;
	__u64 failed_point;
	__s32 error;
	__u32 pad;
};

#define VACCEL_FEATURE_SYNC_FILE (1U << 0)
#define VACCEL_FEATURE_DMA_BUF_EXPORT (1U << 1)

/**
 * struct vaccel_query - what the device is and offers; all output
 * @version: VACCEL_UAPI_VERSION.
 * @features: VACCEL_FEATURE_* bits.
 * @memory: the device's size in bytes.
 * @commands: a bit for each &enum vaccel_cmd_code.
 * @ops: a bit for each &enum vaccel_op_code.
 * @types: a bit for each &enum vaccel_type.
 * @engines: threads that execute commands.
 * @isa: the code path in use, an &enum vaccel_isa.
 * @priorities: queue priorities run from 0 to this less one, the most urgent.
 * @hang_ms: one command's budget of engine time.
 * @max_contexts: limit for the device.
 * @max_queues: limit for a context, like the four that follow.
 * @max_buffers: buffer handles.
 * @max_bindings: bound ranges.
 * @max_timelines: timeline handles.
 * @max_waits: armed points and exported fences that are pending.
 * @max_depth: entries in a ring.
 * @max_list: entries in a list.
 */
struct vaccel_query {
	__u32 version;
	__u32 features;
	__u64 memory;
	__u64 commands;
	__u64 ops;
	__u64 types;
	__u32 engines;
	__u32 isa;
	__u32 priorities;
	__u32 hang_ms;
	__u32 max_contexts;
	__u32 max_queues;
	__u32 max_buffers;
	__u32 max_bindings;
	__u32 max_timelines;
	__u32 max_waits;
	__u32 max_depth;
	__u32 max_list;
};

#define VACCEL_USAGE_DEVICE (1U << 0)

/**
 * struct vaccel_usage - what this context, or the whole device, uses
 * @flags: in: VACCEL_USAGE_DEVICE for the whole device.
 * @contexts: open contexts.
 * @queues: live queues.
 * @buffers: live buffers.
 * @memory: bytes charged to the device's size.
 * @commands: ring entries completed.
 * @busy_ns: engine time.
 * @interrupts: interrupts raised.
 * @faults: queues that failed.
 */
struct vaccel_usage {
	__u32 flags;
	__u32 contexts;
	__u32 queues;
	__u32 buffers;
	__u64 memory;
	__u64 commands;
	__u64 busy_ns;
	__u64 interrupts;
	__u64 faults;
};

/* The buffer can be mapped by the host: it is pinned host memory. */
#define VACCEL_BUFFER_HOST (1U << 0)
/* The device, or the holder of an exported descriptor, may only read it. */
#define VACCEL_BUFFER_READ_ONLY (1U << 1)

/**
 * struct vaccel_buffer_create - allocate zeroed memory
 * @size: in bytes; charged in whole pages to the device and the caller's cgroup.
 * @flags: VACCEL_BUFFER_HOST or 0.
 * @handle: out.
 * @map_offset: out: where to mmap a host buffer.
 */
struct vaccel_buffer_create {
	__u64 size;
	__u32 flags;
	__u32 handle;
	__u64 map_offset;
};

/**
 * struct vaccel_buffer_register - pin the caller's own pages as a buffer
 * @addr: the first byte, at any alignment. It is offset 0 of the buffer.
 * @size: in bytes; the pages count against RLIMIT_MEMLOCK.
 * @flags: VACCEL_BUFFER_READ_ONLY or 0.
 * @handle: out.
 */
struct vaccel_buffer_register {
	__u64 addr;
	__u64 size;
	__u32 flags;
	__u32 handle;
};

/**
 * struct vaccel_buffer_fd - import or export a buffer as a dma-buf
 * @handle: in for export, out for import.
 * @fd: in for import, out for export.
 * @flags: VACCEL_BUFFER_READ_ONLY; also set for a read-only descriptor or buffer.
 * @pad: zero.
 * @size: out: the buffer's size.
 */
struct vaccel_buffer_fd {
	__u32 handle;
	__s32 fd;
	__u32 flags;
	__u32 pad;
	__u64 size;
};

/**
 * struct vaccel_destroy - drop a handle
 * @handle: a buffer, a timeline or a queue. A buffer lives on while it is bound,
 *	mapped or exported. A queue's unfinished points fail with ECANCELED, and so
 *	do a user timeline's when its creator drops it.
 * @pad: zero.
 */
struct vaccel_destroy {
	__u32 handle;
	__u32 pad;
};

#define VACCEL_BIND_READ (1U << 0)
#define VACCEL_BIND_WRITE (1U << 1)

/**
 * struct vaccel_bind - make part of a buffer reachable by commands
 * @addr: a free, non-zero device address, at any alignment.
 * @offset: the first byte of the buffer to bind.
 * @size: in bytes. An access must lie within one binding.
 * @handle: the buffer.
 * @flags: VACCEL_BIND_* rights.
 */
struct vaccel_bind {
	__u64 addr;
	__u64 offset;
	__u64 size;
	__u32 handle;
	__u32 flags;
};

/**
 * struct vaccel_unbind - remove a binding; work that still needs it faults
 * @addr: where it starts.
 */
struct vaccel_unbind {
	__u64 addr;
};

/**
 * struct vaccel_queue_create - make a hardware queue
 * @depth: entries in its ring, a power of two.
 * @priority: orders the queues of one context.
 * @flags: none yet.
 * @queue: out: its handle, and its index in the doorbell area, whose tail is 0.
 * @ring_offset: out: where to mmap the ring.
 * @state_offset: out: where to mmap the timeline's state.
 * @timeline: out: the timeline that it advances, which is destroyed separately.
 * @pad: zero.
 */
struct vaccel_queue_create {
	__u32 depth;
	__u32 priority;
	__u32 flags;
	__u32 queue;
	__u64 ring_offset;
	__u64 state_offset;
	__u32 timeline;
	__u32 pad;
};

/**
 * struct vaccel_queue_status - why a queue failed
 * @queue: in.
 * @error: 0 while it is healthy, else a negative errno.
 * @point: the first point that failed.
 * @addr: the address at fault, or 0.
 * @code: the command at fault.
 * @list_index: its place in the called list, from 1; 0 outside a list.
 * @why: a terminated line of text, for people.
 */
struct vaccel_queue_status {
	__u32 queue;
	__s32 error;
	__u64 point;
	__u64 addr;
	__u32 code;
	__u32 list_index;
	char why[96];
};

/**
 * struct vaccel_ring - wake the device to look at the doorbell area
 * @flags: none yet.
 * @pad: zero.
 */
struct vaccel_ring {
	__u32 flags;
	__u32 pad;
};

/**
 * struct vaccel_timeline - create, export or import a timeline
 * @timeline: in for the exports, out otherwise.
 * @fd: in for the imports, out for the exports.
 * @flags: none yet.
 * @pad: zero.
 * @point: for SYNC_FILE_EXPORT, the point that the fence stands for; else 0.
 * @state_offset: out with @timeline: where to mmap its state.
 *
 * TIMELINE_CREATE makes a user timeline, which only its creator can signal.
 * TIMELINE_EXPORT and TIMELINE_IMPORT let other contexts, devices and processes
 * wait on any timeline. SYNC_FILE_IMPORT makes one that reaches 1 with the fence.
 *
 * A dma_fence must signal in bounded time, so SYNC_FILE_EXPORT answers EDEADLK,
 * and changes nothing, if the point depends on a user timeline or on work that
 * is not submitted. Such a wait that appears later faults its queue.
 */
struct vaccel_timeline {
	__u32 timeline;
	__s32 fd;
	__u32 flags;
	__u32 pad;
	__u64 point;
	__u64 state_offset;
};

/**
 * struct vaccel_signal - raise or fail a user timeline
 * @point: its new value; a lower one changes nothing.
 * @timeline: the handle.
 * @error: 0, or a negative errno for every point not yet reached.
 */
struct vaccel_signal {
	__u64 point;
	__u32 timeline;
	__s32 error;
};

/**
 * struct vaccel_point - a point to wait for
 * @point: the value.
 * @timeline: the handle.
 * @pad: zero.
 */
struct vaccel_point {
	__u64 point;
	__u32 timeline;
	__u32 pad;
};

#define VACCEL_WAIT_ANY (1U << 0)
#define VACCEL_MAX_WAIT_POINTS 1024

/**
 * struct vaccel_wait - sleep until points are over, well or badly
 * @points: user pointer to an array of &struct vaccel_point.
 * @deadline_ns: absolute CLOCK_MONOTONIC, or -1 for none. Past it, ETIMEDOUT.
 * @count: elements in the array.
 * @stride: the size of one.
 * @flags: VACCEL_WAIT_ANY, or 0 to wait for all.
 * @first: out: the index of the first point that is over.
 */
struct vaccel_wait {
	__u64 points;
	__s64 deadline_ns;
	__u32 count;
	__u32 stride;
	__u32 flags;
	__u32 first;
};

/**
 * struct vaccel_arm - add 1 to an eventfd, once, when a point is over
 * @point: the value.
 * @timeline: the handle.
 * @eventfd: the descriptor, which may be closed at once.
 */
struct vaccel_arm {
	__u64 point;
	__u32 timeline;
	__s32 eventfd;
};

/**
 * enum vaccel_inject_kind - faults that a context can bring on itself
 * @VACCEL_INJECT_NONE: withdraw what has not struck yet.
 * @VACCEL_INJECT_FAULT: the command fails with EFAULT.
 * @VACCEL_INJECT_HANG: it never ends, and its queue is reset with ETIME.
 * @VACCEL_INJECT_LOST_INTERRUPT: it runs, but nobody is told, and the watchdog
 *	fails its queue with ECOMM.
 * @VACCEL_INJECT_UNPLUG: for this context, the device is gone: ENODEV.
 */
enum vaccel_inject_kind {
	VACCEL_INJECT_NONE,
	VACCEL_INJECT_FAULT,
	VACCEL_INJECT_HANG,
	VACCEL_INJECT_LOST_INTERRUPT,
	VACCEL_INJECT_UNPLUG,
};

/**
 * struct vaccel_inject - plan a fault in this context
 * @kind: an &enum vaccel_inject_kind.
 * @delay_ms: how long a hang or a lost interrupt lasts; at most the hang budget.
 * @nth: it strikes the nth copy, fill, operation or call from now, from 1.
 */
struct vaccel_inject {
	__u32 kind;
	__u32 delay_ms;
	__u64 nth;
};

#define VACCEL_IOCTL_TYPE 0xBA
#define VACCEL_IOW(nr, name) _IOW(VACCEL_IOCTL_TYPE, nr, struct name)
#define VACCEL_IOWR(nr, name) _IOWR(VACCEL_IOCTL_TYPE, nr, struct name)

#define VACCEL_IOCTL_QUERY _IOR(VACCEL_IOCTL_TYPE, 0x00, struct vaccel_query)
#define VACCEL_IOCTL_USAGE VACCEL_IOWR(0x01, vaccel_usage)
#define VACCEL_IOCTL_BUFFER_CREATE VACCEL_IOWR(0x02, vaccel_buffer_create)
#define VACCEL_IOCTL_BUFFER_REGISTER VACCEL_IOWR(0x03, vaccel_buffer_register)
#define VACCEL_IOCTL_BUFFER_IMPORT VACCEL_IOWR(0x04, vaccel_buffer_fd)
#define VACCEL_IOCTL_BUFFER_EXPORT VACCEL_IOWR(0x05, vaccel_buffer_fd)
#define VACCEL_IOCTL_BUFFER_DESTROY VACCEL_IOW(0x06, vaccel_destroy)
#define VACCEL_IOCTL_BIND VACCEL_IOW(0x07, vaccel_bind)
#define VACCEL_IOCTL_UNBIND VACCEL_IOW(0x08, vaccel_unbind)
#define VACCEL_IOCTL_QUEUE_CREATE VACCEL_IOWR(0x09, vaccel_queue_create)
#define VACCEL_IOCTL_QUEUE_STATUS VACCEL_IOWR(0x0a, vaccel_queue_status)
#define VACCEL_IOCTL_QUEUE_DESTROY VACCEL_IOW(0x0b, vaccel_destroy)
#define VACCEL_IOCTL_RING VACCEL_IOW(0x0c, vaccel_ring)
#define VACCEL_IOCTL_TIMELINE_CREATE VACCEL_IOWR(0x0d, vaccel_timeline)
#define VACCEL_IOCTL_TIMELINE_EXPORT VACCEL_IOWR(0x0e, vaccel_timeline)
#define VACCEL_IOCTL_TIMELINE_IMPORT VACCEL_IOWR(0x0f, vaccel_timeline)
#define VACCEL_IOCTL_TIMELINE_DESTROY VACCEL_IOW(0x10, vaccel_destroy)
#define VACCEL_IOCTL_SYNC_FILE_EXPORT VACCEL_IOWR(0x11, vaccel_timeline)
#define VACCEL_IOCTL_SYNC_FILE_IMPORT VACCEL_IOWR(0x12, vaccel_timeline)
#define VACCEL_IOCTL_SIGNAL VACCEL_IOW(0x13, vaccel_signal)
#define VACCEL_IOCTL_WAIT VACCEL_IOWR(0x14, vaccel_wait)
#define VACCEL_IOCTL_ARM VACCEL_IOW(0x15, vaccel_arm)
#define VACCEL_IOCTL_INJECT VACCEL_IOW(0x16, vaccel_inject)

/**
 * DOC: io_uring
 *
 * IORING_OP_URING_CMD takes VACCEL_IOCTL_RING or VACCEL_IOCTL_ARM as its cmd_op,
 * with the structure itself in the last 16 bytes of a plain SQE. Both complete
 * at once, since user space could not cancel a pending one. To wait, link an arm
 * to a read or poll of its eventfd.
 */

#endif
