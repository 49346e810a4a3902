// SPDX-License-Identifier: MIT
/*
 * Points that leave the process, or enter it, through descriptors.
 *
 * An exported point is the reading end of a socket pair. When the point is over, the exporter sends
 * one message with its result and closes its end. Importers only peek at that message, so there can
 * be any number of them, at any time; and if the exporter dies first, they see the socket close.
 * One thread, started at the first import that has to wait, listens for all of them.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "embedded.h"

/* A notifier that writes to its own descriptor. */
struct fd_notifier {
	struct vdev_notifier notifier;
	struct list_head node;
	int fd;
};

/* An imported point: a timeline that advances when a message arrives on @fd. */
struct fd_source {
	struct vdev_source source;
	struct list_head node;
	struct vdev_timeline *timeline;
	u64 point;
	int fd; /* or -1, once the message has come */
	u64 id; /* for epoll, which may report a source that has just been freed */
};

/*
 * Guards @fd_notifiers. A forked child closes their descriptors, or importers would not see the
 * exporter die.
 */
static pthread_mutex_t fd_notifiers_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(fd_notifiers);

/* Guards the rest. It is recursive, since signalling one source may release another. */
static pthread_mutex_t fd_sources_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static LIST_HEAD(fd_sources);
static u64 last_fd_source_id;
static int listener_fd = -1;

static void lock_fd_notifiers(void)
{
	pthread_mutex_lock(&fd_notifiers_lock);
}

static void unlock_fd_notifiers(void)
{
	pthread_mutex_unlock(&fd_notifiers_lock);
}

static void close_fd_notifiers_in_child(void)
{
	struct fd_notifier *fd_notifier;

	list_for_each_entry(fd_notifier, &fd_notifiers, node)
		close(fd_notifier->fd);
	INIT_LIST_HEAD(&fd_notifiers);
	unlock_fd_notifiers();
}

/* Register before the runtime does, so that fork() takes its lock and then ours, as calls do. */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(lock_fd_notifiers, unlock_fd_notifiers, close_fd_notifiers_in_child);
}

static void release_fd_notifier(struct vdev_notifier *notifier)
{
	struct fd_notifier *fd_notifier = container_of(notifier, struct fd_notifier, notifier);

	lock_fd_notifiers();
	list_del(&fd_notifier->node);
	close(fd_notifier->fd);
	unlock_fd_notifiers();
	free(fd_notifier);
}

/* Takes over @fd, even on failure. */
static int open_fd_notifier(struct vdev_context *context, u32 timeline, u64 point, int fd,
			    u32 flags, void (*fire)(struct vdev_notifier *notifier, int error))
{
	struct fd_notifier *fd_notifier = malloc(sizeof(*fd_notifier));
	int err;

	if (!fd_notifier) {
		close(fd);
		return -ENOMEM;
	}
	*fd_notifier = (struct fd_notifier){
		.notifier = { .fire = fire, .release = release_fd_notifier, .flags = flags },
		.fd = fd,
	};
	lock_fd_notifiers();
	list_add(&fd_notifier->node, &fd_notifiers);
	unlock_fd_notifiers();

	err = vdev_notify(context, &fd_notifier->notifier, timeline, point);
	if (err)
		release_fd_notifier(&fd_notifier->notifier);
	return err;
}

static void add_to_eventfd(struct vdev_notifier *notifier, int error __always_unused)
{
	eventfd_write(container_of(notifier, struct fd_notifier, notifier)->fd, 1);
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
	return open_fd_notifier(context, request->timeline, request->point, fd, 0, add_to_eventfd);
}

static void send_result(struct vdev_notifier *notifier, int error)
{
	send(container_of(notifier, struct fd_notifier, notifier)->fd, &error, sizeof(error),
	     MSG_DONTWAIT | MSG_NOSIGNAL);
}

int vrt_embedded_export_point(struct vdev_context *context, uint32_t timeline, uint64_t point,
			      int *fd)
{
	int ends[2], err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	shutdown(ends[0], SHUT_WR);
	err = open_fd_notifier(context, timeline, point, ends[1], VDEV_NOTIFIER_PERSISTENT,
			       send_result);
	if (err)
		close(ends[0]);
	else
		*fd = ends[0];
	return err;
}

/* Whether the exporter has sent its result or died; if so, *@error is the point's. */
static bool peek(int fd, int *error)
{
	ssize_t size = recv(fd, error, sizeof(*error), MSG_PEEK | MSG_DONTWAIT);

	if (size < 0 && errno == EAGAIN)
		return false;
	if (size != sizeof(*error) || *error > 0 || *error < -MAX_ERRNO)
		*error = -ECANCELED;
	return true;
}

static void stop_listening_locked(struct fd_source *fd_source)
{
	if (fd_source->fd < 0)
		return;
	/* Closing is not enough while other descriptors name the socket. */
	epoll_ctl(listener_fd, EPOLL_CTL_DEL, fd_source->fd, NULL);
	close(fd_source->fd);
	fd_source->fd = -1;
	list_del(&fd_source->node);
}

static void hear(u64 id)
{
	struct fd_source *fd_source;
	int error;

	pthread_mutex_lock(&fd_sources_lock);
	list_for_each_entry(fd_source, &fd_sources, node) {
		if (fd_source->id == id && peek(fd_source->fd, &error)) {
			stop_listening_locked(fd_source);
			vdev_timeline_signal(fd_source->timeline, fd_source->point, error);
			break;
		}
	}
	pthread_mutex_unlock(&fd_sources_lock);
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

static int listen_locked(struct fd_source *fd_source, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u64 = ++last_fd_source_id };
	int err = start_listener_locked();

	if (err)
		return err;
	fd_source->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (fd_source->fd < 0)
		return -errno;
	fd_source->id = event.data.u64;
	list_add_tail(&fd_source->node, &fd_sources);
	return epoll_ctl(listener_fd, EPOLL_CTL_ADD, fd_source->fd, &event) ? -errno : 0;
}

static void release_fd_source(struct vdev_source *source)
{
	struct fd_source *fd_source = container_of(source, struct fd_source, source);

	pthread_mutex_lock(&fd_sources_lock);
	stop_listening_locked(fd_source);
	pthread_mutex_unlock(&fd_sources_lock);
	free(fd_source);
}

int vrt_embedded_import_point(struct vdev_context *context, int fd, uint64_t point,
			      struct vaccel_timeline *imported)
{
	socklen_t length = sizeof(int);
	struct vdev_timeline *timeline;
	struct fd_source *fd_source;
	int type, error, err;

	if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &length))
		return errno == EBADF ? -EBADF : -EINVAL;
	if (type != SOCK_SEQPACKET)
		return -EINVAL;

	fd_source = malloc(sizeof(*fd_source));
	if (!fd_source)
		return -ENOMEM;
	*fd_source =
		(struct fd_source){ .source.release = release_fd_source, .point = point, .fd = -1 };
	err = vdev_timeline_new(context, &fd_source->source, &timeline);
	if (err) {
		free(fd_source);
		return err;
	}
	fd_source->timeline = timeline;

	if (peek(fd, &error)) {
		vdev_timeline_signal(timeline, point, error);
	} else {
		pthread_mutex_lock(&fd_sources_lock);
		err = listen_locked(fd_source, fd);
		pthread_mutex_unlock(&fd_sources_lock);
	}
	if (!err)
		err = vdev_timeline_add(context, timeline, imported);
	vdev_timeline_put(timeline);
	return err;
}

void vrt_embedded_quiesce_points(void)
{
	pthread_mutex_lock(&fd_sources_lock);
	pthread_mutex_unlock(&fd_sources_lock);
}
