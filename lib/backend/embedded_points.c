// SPDX-License-Identifier: MIT
/*
 * Points that leave the process, or enter it, through descriptors.
 *
 * An exported point is the reading end of a socket pair. When the point is over, the exporter sends
 * one message with its result and closes its end. Importers only peek at that message, so there can
 * be any number of them, at any time; and if the exporter dies first, they see the socket close. One
 * thread, started at the first import that has to wait, listens for all of them.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "embedded.h"

/* A notice that writes to its own descriptor. */
struct outlet {
	struct vdev_notice notice;
	struct list_head node;
	int fd;
};

struct inlet {
	struct vdev_source source;
	struct list_head node;
	struct vdev_timeline *timeline;
	u64 point;
	int fd; /* or -1, once it has been heard */
	u64 id; /* for epoll, which may report an inlet that has just been freed */
};

/* Guards the outlets, which a forked child must close or it would keep their importers waiting. */
static pthread_mutex_t outlets_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(outlets);

/* Guards the rest. Signalling one inlet may release another, hence the kind of lock. */
static pthread_mutex_t inlets_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static LIST_HEAD(inlets);
static u64 last_inlet_id;
static int listener_fd = -1;

static void lock_outlets(void)
{
	pthread_mutex_lock(&outlets_lock);
}

static void unlock_outlets(void)
{
	pthread_mutex_unlock(&outlets_lock);
}

static void close_outlets_in_child(void)
{
	struct outlet *outlet;

	list_for_each_entry(outlet, &outlets, node)
		close(outlet->fd);
	INIT_LIST_HEAD(&outlets);
	unlock_outlets();
}

/* Before the runtime does, so that a fork takes its lock and then ours, as calls do. */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(lock_outlets, unlock_outlets, close_outlets_in_child);
}

static void release_outlet(struct vdev_notice *notice)
{
	struct outlet *outlet = container_of(notice, struct outlet, notice);

	lock_outlets();
	list_del(&outlet->node);
	close(outlet->fd);
	unlock_outlets();
	free(outlet);
}

/* Takes over @fd, even on failure. */
static int open_outlet(struct vdev_context *context, u32 timeline, u64 point, int fd, u32 flags,
		       void (*fire)(struct vdev_notice *notice, int error))
{
	struct outlet *outlet = malloc(sizeof(*outlet));
	int err;

	if (!outlet) {
		close(fd);
		return -ENOMEM;
	}
	*outlet = (struct outlet){
		.notice = { .fire = fire, .release = release_outlet, .flags = flags },
		.fd = fd,
	};
	lock_outlets();
	list_add(&outlet->node, &outlets);
	unlock_outlets();

	err = vdev_notify(context, &outlet->notice, timeline, point);
	if (err)
		release_outlet(&outlet->notice);
	return err;
}

static void add_to_eventfd(struct vdev_notice *notice, int error __always_unused)
{
	eventfd_write(container_of(notice, struct outlet, notice)->fd, 1);
}

static bool is_eventfd(int fd)
{
	static const char name[] = "anon_inode:[eventfd]";
	char path[32], target[sizeof(name)];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return readlink(path, target, sizeof(target)) == sizeof(name) - 1 &&
	       !memcmp(target, name, sizeof(name) - 1);
}

int vrt_embedded_arm(struct vdev_context *context, const struct vaccel_arm *request)
{
	int fd = fcntl(request->eventfd, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	/* A write to anything else could block an engine, or spoil a file. */
	if (!is_eventfd(fd)) {
		close(fd);
		return -EINVAL;
	}
	return open_outlet(context, request->timeline, request->point, fd, 0, add_to_eventfd);
}

static void send_result(struct vdev_notice *notice, int error)
{
	send(container_of(notice, struct outlet, notice)->fd, &error, sizeof(error),
	     MSG_DONTWAIT | MSG_NOSIGNAL);
}

int vrt_embedded_export_point(struct vdev_context *context, uint32_t timeline, uint64_t point,
			      int *fd)
{
	int ends[2], err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	shutdown(ends[0], SHUT_WR);
	err = open_outlet(context, timeline, point, ends[1], VDEV_NOTICE_LASTING, send_result);
	if (err)
		close(ends[0]);
	else
		*fd = ends[0];
	return err;
}

/* Whether the exporter has spoken or died; if so, *@error is the point's. */
static bool peek(int fd, int *error)
{
	ssize_t size = recv(fd, error, sizeof(*error), MSG_PEEK | MSG_DONTWAIT);

	if (size < 0 && errno == EAGAIN)
		return false;
	if (size != sizeof(*error) || *error > 0 || *error < -MAX_ERRNO)
		*error = -ECANCELED;
	return true;
}

static void stop_listening_locked(struct inlet *inlet)
{
	if (inlet->fd < 0)
		return;
	/* Closing is not enough while other descriptors name the socket. */
	epoll_ctl(listener_fd, EPOLL_CTL_DEL, inlet->fd, NULL);
	close(inlet->fd);
	inlet->fd = -1;
	list_del(&inlet->node);
}

static void hear(u64 id)
{
	struct inlet *inlet;
	int error;

	pthread_mutex_lock(&inlets_lock);
	list_for_each_entry(inlet, &inlets, node) {
		if (inlet->id == id && peek(inlet->fd, &error)) {
			stop_listening_locked(inlet);
			vdev_timeline_signal(inlet->timeline, inlet->point, error);
			break;
		}
	}
	pthread_mutex_unlock(&inlets_lock);
}

static void *listen_for_ever(void *unused __always_unused)
{
	for (;;) {
		struct epoll_event event;

		if (epoll_wait(listener_fd, &event, 1, -1) == 1)
			hear(event.data.u64);
		else if (errno != EINTR)
			return NULL;
	}
}

static int start_listener_locked(void)
{
	pthread_t thread;
	int err;

	if (listener_fd >= 0)
		return 0;
	listener_fd = epoll_create1(EPOLL_CLOEXEC);
	if (listener_fd < 0)
		return -errno;
	err = vrt_thread_start(&thread, "vaccel-points", VRT_USUAL_STACK, listen_for_ever, NULL);
	if (err) {
		close(listener_fd);
		listener_fd = -1;
		return err;
	}
	return -pthread_detach(thread);
}

static int listen_locked(struct inlet *inlet, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u64 = ++last_inlet_id };
	int err = start_listener_locked();

	if (err)
		return err;
	inlet->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (inlet->fd < 0)
		return -errno;
	inlet->id = event.data.u64;
	list_add_tail(&inlet->node, &inlets);
	return epoll_ctl(listener_fd, EPOLL_CTL_ADD, inlet->fd, &event) ? -errno : 0;
}

static void release_inlet(struct vdev_source *source)
{
	struct inlet *inlet = container_of(source, struct inlet, source);

	pthread_mutex_lock(&inlets_lock);
	stop_listening_locked(inlet);
	pthread_mutex_unlock(&inlets_lock);
	free(inlet);
}

int vrt_embedded_import_point(struct vdev_context *context, int fd, uint64_t point,
			      struct vaccel_timeline *imported)
{
	socklen_t length = sizeof(int);
	struct vdev_timeline *timeline;
	struct inlet *inlet;
	int type, error, err;

	if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &length))
		return errno == EBADF ? -EBADF : -EINVAL;
	if (type != SOCK_SEQPACKET)
		return -EINVAL;

	inlet = malloc(sizeof(*inlet));
	if (!inlet)
		return -ENOMEM;
	*inlet = (struct inlet){ .source.release = release_inlet, .point = point, .fd = -1 };
	err = vdev_timeline_new(context, &inlet->source, &timeline);
	if (err) {
		free(inlet);
		return err;
	}
	inlet->timeline = timeline;

	if (peek(fd, &error)) {
		vdev_timeline_signal(timeline, point, error);
	} else {
		pthread_mutex_lock(&inlets_lock);
		err = listen_locked(inlet, fd);
		pthread_mutex_unlock(&inlets_lock);
	}
	if (!err)
		err = vdev_timeline_add(context, timeline, imported);
	vdev_timeline_put(timeline);
	return err;
}

void vrt_embedded_quiesce_points(void)
{
	pthread_mutex_lock(&inlets_lock);
	pthread_mutex_unlock(&inlets_lock);
}
