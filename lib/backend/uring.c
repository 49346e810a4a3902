// SPDX-License-Identifier: MIT
#include "uring.h"

#include <errno.h>
#include <liburing.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "thread.h"

#define ENTRIES 128
/* A sleep's read and its timeout. */
#define SLEEP_ENTRIES 2

/* Passthrough came after liburing 2.1, whose headers lack these parts of the kernel's ABI. */
#define URING_CMD 46
#define CQE_SKIP_SUCCESS (1U << 6)
#define CMD_OP_OFFSET 8
#define CMD_OFFSET 48

#ifdef IORING_SETUP_SQE128
_Static_assert(URING_CMD == IORING_OP_URING_CMD && CQE_SKIP_SUCCESS == IOSQE_CQE_SKIP_SUCCESS &&
		       CMD_OP_OFFSET == offsetof(struct io_uring_sqe, cmd_op) &&
		       CMD_OFFSET == offsetof(struct io_uring_sqe, cmd),
	       "liburing disagrees");
#endif

/* An entry's user_data. */
enum tag {
	TAG_COMMAND,
	TAG_READ,
	TAG_TIMEOUT,
	TAG_CANCEL
};

/**
 * struct vrt_uring - an io_uring, with an eventfd to sleep on
 * @node: among all of them.
 * @next_idle: in the pool, whose last arrival leaves first.
 * @ring: liburing's.
 * @eventfd: or -1 until a wake-up needs it.
 * @wakeup_id: see vrt_uring_wakeup_id().
 * @wakeups: added, and not yet read from @eventfd.
 * @count: where @eventfd is read to.
 * @in_flight: completions to come. Commands have none, unless they fail.
 * @error: the first failure that has not been reported.
 * @timed_out: the present sleep's timeout has expired.
 * @broken: io_uring_enter() was refused, so entries may be left in the ring.
 */
struct vrt_uring {
	LIST_ENTRY(vrt_uring) node;
	SLIST_ENTRY(vrt_uring) next_idle;
	struct io_uring ring;
	int eventfd;
	uint64_t wakeup_id;
	uint64_t wakeups;
	eventfd_t count;
	unsigned int in_flight;
	int error;
	bool timed_out;
	bool broken;
};

static LIST_HEAD(, vrt_uring) all;
static SLIST_HEAD(, vrt_uring) idle;

/* The driver withdraws the arms of an eventfd that is closed. */
static void close_eventfd(struct vrt_uring *uring)
{
	static uint64_t ids;

	if (uring->eventfd >= 0)
		close(uring->eventfd);
	uring->eventfd = -1;
	uring->wakeups = 0;
	uring->wakeup_id = ++ids;
}

static int create(struct vrt_uring **created)
{
	struct vrt_uring *uring = calloc(1, sizeof(*uring));
	int err = uring ? io_uring_queue_init(ENTRIES, &uring->ring, 0) : -ENOMEM;

	if (err) {
		free(uring);
		return err;
	}
	uring->eventfd = -1;
	close_eventfd(uring);
	LIST_INSERT_HEAD(&all, uring, node);
	*created = uring;
	return 0;
}

static void destroy(struct vrt_uring *uring)
{
	LIST_REMOVE(uring, node);
	close_eventfd(uring);
	io_uring_queue_exit(&uring->ring);
	free(uring);
}

int vrt_uring_get(struct vrt_uring **uring)
{
	*uring = SLIST_FIRST(&idle);
	if (!*uring)
		return create(uring);
	SLIST_REMOVE_HEAD(&idle, next_idle);
	return 0;
}

void vrt_uring_put(struct vrt_uring *uring)
{
	if (uring->broken)
		destroy(uring);
	else
		SLIST_INSERT_HEAD(&idle, uring, next_idle);
}

void vrt_uring_close_all(void)
{
	struct vrt_uring *uring, *next;

	for (uring = LIST_FIRST(&all); uring; uring = next) {
		next = LIST_NEXT(uring, node);
		destroy(uring);
	}
	SLIST_INIT(&idle);
}

uint64_t vrt_uring_wakeup_id(const struct vrt_uring *uring)
{
	return uring->wakeup_id;
}

void vrt_uring_withdraw(struct vrt_uring *uring, size_t keep)
{
	if (uring->wakeups > keep)
		close_eventfd(uring);
}

static void note_failure(struct vrt_uring *uring, int err)
{
	uring->error = uring->error ?: err;
}

static int take_failure(struct vrt_uring *uring)
{
	int err = uring->error;

	uring->error = 0;
	return err;
}

static void complete(struct vrt_uring *uring, const struct io_uring_cqe *cqe)
{
	if (cqe->user_data == TAG_COMMAND) {
		note_failure(uring, cqe->res);
		return;
	}
	uring->in_flight--;
	if (cqe->user_data == TAG_TIMEOUT && cqe->res == -ETIME)
		uring->timed_out = true;
	if (cqe->user_data == TAG_READ && cqe->res < 0 && cqe->res != -ECANCELED &&
	    cqe->res != -EINTR)
		note_failure(uring, cqe->res);
}

/* Submit all entries, wait for @completions or a signal, and take what has completed. */
static void enter(struct vrt_uring *uring, unsigned int completions)
{
	struct io_uring_cqe *cqe;

	do {
		int ret = io_uring_submit_and_wait(&uring->ring, completions);

		if (ret < 0 && ret != -EINTR) {
			uring->broken = true;
			note_failure(uring, ret);
		}
		while (io_uring_cq_ready(&uring->ring) && !io_uring_peek_cqe(&uring->ring, &cqe)) {
			complete(uring, cqe);
			io_uring_cqe_seen(&uring->ring, cqe);
		}
		/* The kernel stops at an entry that it refuses, and then does not wait. */
		completions = 0;
	} while (!uring->broken && io_uring_sq_ready(&uring->ring));
}

/* The callers have left room for it. */
static struct io_uring_sqe *next_entry(struct vrt_uring *uring)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&uring->ring);

	if (!sqe)
		abort();
	return sqe;
}

static void prep_command(struct io_uring_sqe *sqe, int fd, uint32_t code, const void *arg,
			 size_t size)
{
	memset(sqe, 0, sizeof(*sqe));
	sqe->opcode = URING_CMD;
	sqe->flags = CQE_SKIP_SUCCESS;
	sqe->fd = fd;
	sqe->user_data = TAG_COMMAND;
	memcpy((char *)sqe + CMD_OP_OFFSET, &code, sizeof(code));
	memcpy((char *)sqe + CMD_OFFSET, arg, size);
}

void vrt_uring_prep_arm(struct io_uring_sqe *sqe, int fd, const struct vaccel_arm *arm)
{
	prep_command(sqe, fd, VACCEL_IOCTL_ARM, arm, sizeof(*arm));
}

static void add_command(struct vrt_uring *uring, int fd, uint32_t code, const void *arg,
			size_t size)
{
	if (!uring->broken && io_uring_sq_space_left(&uring->ring) <= SLEEP_ENTRIES)
		enter(uring, 0);
	if (!uring->broken)
		prep_command(next_entry(uring), fd, code, arg, size);
}

void vrt_uring_add_doorbell(struct vrt_uring *uring, int fd)
{
	const struct vaccel_ring ring = { 0 };

	add_command(uring, fd, VACCEL_IOCTL_RING, &ring, sizeof(ring));
}

void vrt_uring_add_arm(struct vrt_uring *uring, int fd, const struct vaccel_arm *arm)
{
	add_command(uring, fd, VACCEL_IOCTL_ARM, arm, sizeof(*arm));
}

void vrt_uring_add_wakeup(struct vrt_uring *uring, int fd, uint32_t timeline, uint64_t point)
{
	if (uring->eventfd < 0)
		uring->eventfd = eventfd(0, EFD_CLOEXEC);
	if (uring->eventfd < 0)
		note_failure(uring, -errno);
	else
		vrt_uring_add_arm(uring, fd,
				  &(struct vaccel_arm){ point, timeline, uring->eventfd });
	uring->wakeups++;
}

int vrt_uring_submit(struct vrt_uring *uring)
{
	if (!uring->broken)
		enter(uring, 0);
	return take_failure(uring);
}

/* An entry that always completes. liburing's own helpers for these differ between releases. */
static struct io_uring_sqe *add_entry(struct vrt_uring *uring, enum tag tag, int opcode, int fd,
				      uint64_t addr, unsigned int length)
{
	struct io_uring_sqe *sqe = next_entry(uring);

	memset(sqe, 0, sizeof(*sqe));
	sqe->opcode = opcode;
	sqe->fd = fd;
	sqe->addr = addr;
	sqe->len = length;
	sqe->user_data = tag;
	uring->in_flight++;
	return sqe;
}

int vrt_uring_sleep(struct vrt_uring *uring, int64_t deadline)
{
	const struct __kernel_timespec until = { deadline / VRT_SEC, deadline % VRT_SEC };
	struct io_uring_sqe *sqe;

	if (uring->error)
		return vrt_uring_submit(uring);

	uring->count = 0;
	uring->timed_out = false;
	sqe = add_entry(uring, TAG_READ, IORING_OP_READ, uring->eventfd, (uintptr_t)&uring->count,
			sizeof(uring->count));
	if (deadline >= 0) {
		sqe->flags = IOSQE_IO_LINK;
		sqe = add_entry(uring, TAG_TIMEOUT, IORING_OP_LINK_TIMEOUT, -1, (uintptr_t)&until,
				1);
		sqe->timeout_flags = IORING_TIMEOUT_ABS;
	}
	enter(uring, 1);

	/* A signal or a failed arm has ended the sleep, and the read is still pending. */
	if (!uring->broken && uring->in_flight && !uring->count && !uring->timed_out)
		add_entry(uring, TAG_CANCEL, IORING_OP_ASYNC_CANCEL, -1, TAG_READ, 0);
	while (!uring->broken && uring->in_flight)
		enter(uring, uring->in_flight);

	uring->wakeups -= uring->count;
	if (uring->error || uring->count)
		return take_failure(uring);
	return uring->timed_out ? -ETIMEDOUT : -EINTR;
}
