/* SPDX-License-Identifier: MIT */
/*
 * The library's own io_urings. A thread borrows one from a pool, adds requests, submits them, and
 * gives it back. Nothing is in flight between two calls: a request belongs to the thread that
 * submitted it, and its completion would interrupt that thread wherever it then was.
 *
 * Linux 6.1 cannot cancel a pending passthrough command, so the driver completes each at once. A
 * wait is therefore some arms of the ring's eventfd, and an ordinary read of that.
 *
 * The caller serializes the functions that use the pool: get, put, withdraw and close_all.
 */
#ifndef VRT_URING_H
#define VRT_URING_H

#include <linux/vaccel.h>
#include <stddef.h>
#include <stdint.h>

struct io_uring_sqe;
struct vrt_uring;

int vrt_uring_get(struct vrt_uring **uring);
/* After a submission or a sleep. A ring on which the kernel refused those is closed. */
void vrt_uring_put(struct vrt_uring *uring);

/* Close every ring, borrowed or not. In a forked child, this leaves the parent's as they are. */
void vrt_uring_close_all(void);

/* Add a request for the context that is open as @fd. The next submission reports any failure. */
void vrt_uring_add_doorbell(struct vrt_uring *uring, int fd);
void vrt_uring_add_arm(struct vrt_uring *uring, int fd, const struct vaccel_arm *arm);
/* An arm of the ring's own eventfd, which ends a vrt_uring_sleep(). */
void vrt_uring_add_wakeup(struct vrt_uring *uring, int fd, uint32_t timeline, uint64_t point);

/* Return 0, or the first failure among the requests. The others have still been made. */
int vrt_uring_submit(struct vrt_uring *uring);

/*
 * Submit, and sleep until a wake-up fires, or has fired since the last sleep. @deadline is on
 * CLOCK_MONOTONIC, or -1 for none. Returns as vrt_uring_submit(), or -ETIMEDOUT or -EINTR.
 */
int vrt_uring_sleep(struct vrt_uring *uring, int64_t deadline);

/* Names the eventfd: never 0, unique in the process, and new after vrt_uring_withdraw(). */
uint64_t vrt_uring_wakeup_id(const struct vrt_uring *uring);

/* If more than @keep wake-ups may be pending, withdraw them all. */
void vrt_uring_withdraw(struct vrt_uring *uring, size_t keep);

/* Fill in an arm on any io_uring. It has a completion only if it fails. */
void vrt_uring_prep_arm(struct io_uring_sqe *sqe, int fd, const struct vaccel_arm *arm);

#endif
