// SPDX-License-Identifier: MIT
/*
 * Links between the ranks of one machine.
 *
 * Each rank listens on an abstract Unix socket that is named by the id, and connects to the lower
 * ranks. Over each connection both sides pass two descriptors: their board, and the slots that they
 * will write, as a dma-buf with the module and a memfd without. Then every descriptor is closed.
 * Nothing has a name in the file system, so nothing is left behind.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "comm.h"

#define FIRST_RETRY_NS (100 * VRT_USEC)

enum {
	BOARD_FD,
	SLOTS_FD,
	PASSED_FDS
};

/**
 * struct meeting - one rank's search for the others
 * @comm: that it joins.
 * @board_fd: its board.
 * @missing: the ranks whose hello has not come.
 * @called: the lower ranks that it has connected to.
 * @count: of @sockets.
 * @sockets: the listening one, and then the connections that await a hello.
 * @peers: the lower rank at the other end of each, or -1 if the other end connected.
 */
struct meeting {
	struct vcl_comm *comm;
	int board_fd;
	bool missing[VACCEL_COMM_MAX_RANKS];
	bool called[VACCEL_COMM_MAX_RANKS];
	nfds_t count;
	struct pollfd sockets[VACCEL_COMM_MAX_RANKS];
	int peers[VACCEL_COMM_MAX_RANKS];
};

/* A message with room for the descriptors. */
struct envelope {
	struct msghdr message;
	struct iovec body;
	char control[CMSG_SPACE(sizeof(int[PASSED_FDS]))] __aligned(__alignof__(struct cmsghdr));
};

static void envelope_init(struct envelope *envelope, struct vcl_hello *hello)
{
	*envelope = (struct envelope){
		.message = { .msg_iov = &envelope->body,
			     .msg_iovlen = 1,
			     .msg_control = envelope->control,
			     .msg_controllen = sizeof(envelope->control) },
		.body = { hello, sizeof(*hello) },
	};
}

bool vcl_is_alive(struct vcl_board *board)
{
	int result = pthread_mutex_trylock(&board->alive);

	if (result == EBUSY)
		return true;
	if (result == EOWNERDEAD)
		pthread_mutex_consistent(&board->alive);
	if (!result || result == EOWNERDEAD)
		pthread_mutex_unlock(&board->alive);
	return false;
}

static char *keep_segment(struct vcl_comm *comm, struct vrt_segment *segment)
{
	LIST_REMOVE(segment, node);
	LIST_INSERT_HEAD(&comm->segments, segment, node);
	return (char *)segment->addr;
}

static int import_slots(struct vcl_comm *comm, int fd, unsigned int flags, char **slots)
{
	struct vrt_segment *segment;

	VRT_TRY(vrt_segment_import(comm->context, fd, 0, vcl_slots_size(comm), flags, &segment));
	*slots = keep_segment(comm, segment);
	return 0;
}

/* The caller closes *@fd, if it is set, even on failure. */
static int make_slots(struct vcl_comm *comm, char **slots, int *fd)
{
	struct vaccel_buffer_fd exported = { .flags = VACCEL_BUFFER_READ_ONLY };
	struct vrt_segment *segment;

	if (!(comm->context->limits.features & VACCEL_FEATURE_DMA_BUF_EXPORT)) {
		*fd = memfd_create("vaccel-slots", MFD_CLOEXEC | MFD_ALLOW_SEALING);
		if (*fd < 0 || ftruncate(*fd, (off_t)vcl_slots_size(comm)) ||
		    fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK))
			return vrt_fail(-errno, "cannot make shared memory: %m");
		return import_slots(comm, *fd, 0, slots);
	}
	VRT_TRY(vrt_segment_allocate(comm->context, vcl_slots_size(comm), 0, &segment));
	*slots = keep_segment(comm, segment);
	exported.handle = segment->buffer;
	VRT_TRY(vrt_request(comm->context, VACCEL_IOCTL_BUFFER_EXPORT, &exported,
			    "export a dma-buf"));
	*fd = exported.fd;
	return 0;
}

/* If the other end has gone, the wait for its own hello says so. */
static int send_hello(struct meeting *meeting, int socket, char **slots)
{
	struct vcl_hello hello = vcl_hello_of(meeting->comm);
	int fds[PASSED_FDS] = { [BOARD_FD] = meeting->board_fd, [SLOTS_FD] = -1 };
	int err = make_slots(meeting->comm, slots, &fds[SLOTS_FD]);
	struct envelope envelope;
	struct cmsghdr *header;

	envelope_init(&envelope, &hello);
	header = CMSG_FIRSTHDR(&envelope.message);
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	header->cmsg_len = CMSG_LEN(sizeof(fds));
	memcpy(CMSG_DATA(header), fds, sizeof(fds));
	if (!err && sendmsg(socket, &envelope.message, MSG_NOSIGNAL) < 0 && errno != EPIPE &&
	    errno != ECONNRESET)
		err = vrt_fail(-errno, "cannot pass descriptors to another rank: %m");
	if (fds[SLOTS_FD] >= 0)
		close(fds[SLOTS_FD]);
	return err;
}

static int link_to(struct meeting *meeting, const struct vcl_hello *hello, const int *fds)
{
	struct vcl_comm *comm = meeting->comm;
	struct vcl_link *link;
	void *board;

	VRT_TRY(vcl_check_hello(comm, hello));
	if (hello->rank < 0 || hello->rank >= comm->ranks || !meeting->missing[hello->rank])
		return vrt_fail(-EEXIST, "two callers have rank %d", hello->rank);
	link = &comm->links[hello->rank];
	VRT_TRY(import_slots(comm, fds[SLOTS_FD], VACCEL_MEMORY_READ_ONLY, &link->in_slots));
	board = mmap(NULL, vcl_board_size(comm), PROT_READ | PROT_WRITE, MAP_SHARED, fds[BOARD_FD],
		     0);
	if (board == MAP_FAILED)
		return vrt_fail(-errno, "cannot map the memory of rank %d: %m", hello->rank);
	link->board = board;
	link->bell = &link->board->bell;
	link->in = &link->board->to[comm->rank];
	meeting->missing[hello->rank] = false;
	return 0;
}

/* The end that was connected to answers before it checks, so that both see any disagreement. */
static int receive_hello(struct meeting *meeting, int socket, int peer)
{
	struct vcl_hello hello = { 0 };
	struct envelope envelope;
	struct cmsghdr *header;
	int fds[PASSED_FDS];
	char *slots = NULL;
	int err;

	envelope_init(&envelope, &hello);
	if (recvmsg(socket, &envelope.message, MSG_CMSG_CLOEXEC) <= 0)
		return peer < 0 ? 0 :
				  vrt_fail(-ECONNRESET, "rank %d died or gave up joining", peer);
	header = CMSG_FIRSTHDR(&envelope.message);
	if (!header || header->cmsg_len != CMSG_LEN(sizeof(fds))) {
		if (header && header->cmsg_len == CMSG_LEN(sizeof(int)))
			close(*(int *)CMSG_DATA(header));
		return vrt_fail(-EMFILE, "cannot take the descriptors of rank %d", hello.rank);
	}
	memcpy(fds, CMSG_DATA(header), sizeof(fds));
	err = peer < 0 ? send_hello(meeting, socket, &slots) : 0;
	if (!err)
		err = link_to(meeting, &hello, fds);
	if (!err && slots)
		meeting->comm->links[hello.rank].out_slots = slots;
	close(fds[BOARD_FD]);
	close(fds[SLOTS_FD]);
	return err;
}

static struct sockaddr_un address_of(const struct vcl_comm *comm, int rank)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "vaccel/%016" PRIx64 "/%d",
		 comm->token, rank);
	return address;
}

static int open_socket(int *fd)
{
	*fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	return *fd < 0 ? vrt_fail(-errno, "cannot make a socket: %m") : 0;
}

/* An abstract socket has no permissions, so each end checks whose the other is. */
static bool add_socket(struct meeting *meeting, int fd, int peer)
{
	struct ucred other;
	socklen_t size = sizeof(other);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &size) || other.uid != geteuid() ||
	    meeting->count == ARRAY_SIZE(meeting->sockets)) {
		close(fd);
		return false;
	}
	meeting->peers[meeting->count] = peer;
	meeting->sockets[meeting->count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
	return true;
}

static int call_lower_ranks(struct meeting *meeting)
{
	struct vcl_comm *comm = meeting->comm;

	for (int peer = 0; peer < comm->rank; peer++) {
		const struct sockaddr_un address = address_of(comm, peer);
		int fd;

		if (meeting->called[peer])
			continue;
		VRT_TRY(open_socket(&fd));
		if (connect(fd, (const void *)&address, sizeof(address))) {
			close(fd);
		} else if (add_socket(meeting, fd, peer)) {
			meeting->called[peer] = true;
			VRT_TRY(send_hello(meeting, fd, &comm->links[peer].out_slots));
		}
	}
	return 0;
}

static int serve_sockets(struct meeting *meeting)
{
	int fd;

	for (nfds_t i = meeting->count - 1; i > 0; i--) {
		if (!meeting->sockets[i].revents)
			continue;
		VRT_TRY(receive_hello(meeting, meeting->sockets[i].fd, meeting->peers[i]));
		close(meeting->sockets[i].fd);
		meeting->sockets[i] = meeting->sockets[--meeting->count];
		meeting->peers[i] = meeting->peers[meeting->count];
	}
	while ((fd = accept4(meeting->sockets[0].fd, NULL, NULL, SOCK_CLOEXEC)) >= 0)
		add_socket(meeting, fd, -1);
	return errno == EAGAIN ? 0 : vrt_fail(-errno, "cannot accept another rank: %m");
}

static int meet(struct meeting *meeting, int64_t deadline)
{
	const struct vcl_comm *comm = meeting->comm;
	const struct sockaddr_un address = address_of(comm, comm->rank);
	int64_t pause = FIRST_RETRY_NS;

	if (bind(meeting->sockets[0].fd, (const void *)&address, sizeof(address)) ||
	    listen(meeting->sockets[0].fd, VACCEL_COMM_MAX_RANKS))
		return errno == EADDRINUSE ?
			       vrt_fail(-EEXIST, "two callers have rank %d", comm->rank) :
			       vrt_fail(-errno, "cannot listen for the other ranks: %m");
	while (memchr(meeting->missing, true, comm->ranks)) {
		const struct timespec timeout = vrt_timespec(pause);
		int err;

		VRT_TRY(call_lower_ranks(meeting));
		vrt_unlock();
		err = ppoll(meeting->sockets, meeting->count, &timeout, NULL) > 0 ?
			      0 :
			      vrt_keep_waiting(deadline);
		vrt_lock();
		if (err)
			return err == -ETIMEDOUT ? vcl_fail_to_join(comm, meeting->missing) : err;
		VRT_TRY(vrt_usable());
		VRT_TRY(serve_sockets(meeting));
		pause = min(pause + pause / 4, (int64_t)VCL_TICK_NS);
	}
	return 0;
}

int vcl_join_shared(struct vcl_comm *comm, int board_fd, int64_t deadline)
{
	struct meeting meeting = { .comm = comm, .board_fd = board_fd, .count = 1 };
	int err;

	VCL_FOR_EACH_PEER(peer, comm)
		meeting.missing[peer] = true;
	VRT_TRY(open_socket(&meeting.sockets[0].fd));
	meeting.sockets[0].events = POLLIN;
	err = meet(&meeting, deadline);
	for (nfds_t i = 0; i < meeting.count; i++)
		close(meeting.sockets[i].fd);
	return err;
}
