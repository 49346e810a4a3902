/* SPDX-License-Identifier: MIT */
/*
 * The smallest client of /dev/vaccelN. Functions that return int give a negative errno, for a
 * test to assert. The others prepare a test, and end it with a message if they cannot.
 */
#ifndef KSELFTEST_CLIENT_H
#define KSELFTEST_CLIENT_H

#include <linux/vaccel.h>
#include <linux/vaccel_ops.h>

#include "system.h"

struct context {
	int fd;
	struct vaccel_query query;
	struct vaccel_doorbell *doorbell;
	__u64 next_addr;
	unsigned long rings; /* how often submitting took a system call */
};

struct buffer {
	__u32 handle;
	__u64 addr;
	__u64 map_offset;
	__u8 *host;
};

struct timeline {
	struct context *context;
	__u32 handle;
	__u64 state_offset;
	const struct vaccel_timeline_state *state;
};

struct queue {
	__u32 handle;
	__u32 depth;
	__u64 ring_offset;
	__u64 tail;
	struct vaccel_cmd *ring;
	struct timeline timeline;
};

#define READ_WRITE (VACCEL_BIND_READ | VACCEL_BIND_WRITE)

int request(const struct context *context, unsigned long code, void *arg);
int destroy(const struct context *context, unsigned long code, __u32 handle);
/* Returns MAP_FAILED, and sets errno, on failure. */
void *map(const struct context *context, __u64 offset, size_t size, int protection);

void open_context(struct context *context, unsigned int device);
void close_context(struct context *context);
long long context_id(const struct context *context);
struct vaccel_usage usage_of(const struct context *context, __u32 flags);

/* A bound buffer, mapped too if @flags has VACCEL_BUFFER_HOST. */
struct buffer new_buffer(struct context *context, __u64 size, __u32 flags);
/* Bind at a new address, with a gap on both sides. */
__u64 bind_range(struct context *context, __u32 handle, __u64 offset, __u64 size, __u32 rights);
int export_buffer(const struct context *context, __u32 handle, __u32 flags);

/* A gate is a user timeline: a queue that waits for its point 1 is held until it is released. */
struct timeline new_gate(struct context *context);
int signal_point(const struct timeline *timeline, __u64 point, int error);
int export_timeline(const struct timeline *timeline);
/* @code is VACCEL_IOCTL_TIMELINE_IMPORT or VACCEL_IOCTL_SYNC_FILE_IMPORT. */
struct timeline import_timeline(struct context *context, unsigned long code, int fd);
int export_fence(const struct timeline *timeline, __u64 point);
int arm(const struct timeline *timeline, __u64 point, int eventfd);
bool is_over(const struct timeline *timeline, __u64 point);
/* Sleep until a point is over, and give its error. */
int wait_point(const struct timeline *timeline, __u64 point);

struct queue new_queue(struct context *context, __u32 depth, __u32 priority);
/* Set a queue's bits in the doorbell area, and say whether the device must be woken. */
bool publish(const struct queue *queue, __u64 tail);
/* Returns the command's point. */
__u64 submit(struct queue *queue, struct vaccel_cmd cmd);
/* Wait for all that was submitted, and give its error. */
int finish(const struct queue *queue);
int run(struct queue *queue, struct vaccel_cmd cmd);
struct vaccel_queue_status status_of(const struct queue *queue);
/* Submit an operation that would take days, and return its point once an engine is inside it. */
__u64 start_endless(struct queue *queue);
/* A fence behind such an operation, from a child process that then does @mischief. */
int fence_of_owner(void (*mischief)(struct queue *queue));

struct vaccel_cmd nop_cmd(void);
struct vaccel_cmd copy_cmd(__u64 dst, __u64 src, __u64 size);
struct vaccel_cmd fill_cmd(__u64 dst, __u8 byte, __u64 size);
struct vaccel_cmd wait_cmd(const struct timeline *timeline, __u64 point);
struct vaccel_cmd signal_cmd(const struct timeline *timeline, __u64 point);
struct vaccel_cmd op_cmd(struct context *context, const struct vaccel_op *op);
/* Add up @count ones into the __s64 at @dst: any amount of work, in next to no memory. */
struct vaccel_cmd count_cmd(struct context *context, __u64 dst, __s64 count);

#endif
