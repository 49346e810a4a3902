/* SPDX-License-Identifier: MIT */
/* Runs a function on each rank of a new communicator. Call it before the test opens a device. */
#ifndef TESTS_COLLECTIVE_RANKS_H
#define TESTS_COLLECTIVE_RANKS_H

#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <vaccel/collective.h>

#include "runtime/support.h"

#define MOST_RANKS 8

enum way {
	THREADS,
	PROCESSES,
	/* Processes, with a transport over socket pairs. */
	SOCKETS,
	/* The same, each in a network namespace of its own. */
	NAMESPACES,
};

struct rank {
	int rank;
	int ranks;
	struct vaccel_comm_id id;
	struct vaccel_comm_options options;
	struct vaccel_transport transport;
	int sockets[MOST_RANKS];
	int releases;
	void (*body)(struct rank *self);
	/* The body may destroy it, and set this to 0. */
	vaccel_comm_t comm;
	vaccel_stream_t stream;
};

/* A test may change these before it starts the ranks. */
static struct vaccel_comm_options rank_options = {
	.size = sizeof(rank_options),
	.timeout_ns = 120000 * MS,
	.name = "world",
};

/*
 * The size goes first, so that a receive can check that it pairs with a send of its own size.
 *
 * A copy is sent because ThreadSanitizer takes send() to read its bytes after it has sent them. It
 * would then see a race with the reuse of those bytes that the peer's answer allows.
 */
static int socket_send(void *data, int peer, const void *bytes, size_t size)
{
	int socket = ((struct rank *)data)->sockets[peer];
	void *copy = malloc(size);
	bool sent;

	CHECK(size && copy);
	memcpy(copy, bytes, size);
	sent = send(socket, &size, sizeof(size), MSG_NOSIGNAL) == sizeof(size) &&
	       send(socket, copy, size, MSG_NOSIGNAL) == size;
	free(copy);
	return sent ? 0 : -EPIPE;
}

static int socket_receive(void *data, int peer, void *bytes, size_t size)
{
	int socket = ((struct rank *)data)->sockets[peer];
	size_t sent;

	if (recv(socket, &sent, sizeof(sent), MSG_WAITALL) != sizeof(sent))
		return -EPIPE;
	CHECK(sent == size);
	return recv(socket, bytes, size, MSG_WAITALL) == size ? 0 : -EPIPE;
}

static void count_release(void *data)
{
	CHECK(__atomic_add_fetch(&((struct rank *)data)->releases, 1, __ATOMIC_SEQ_CST) == 1);
}

static inline void *be_rank(void *argument)
{
	struct rank *self = argument;

	OK(vaccel_comm_create(VACCEL_CURRENT, &self->id, self->rank, self->ranks, &self->options,
			      &self->comm));
	self->stream = new_stream();
	self->body(self);
	if (self->comm)
		OK(vaccel_comm_destroy(self->comm));
	while (self->options.transport && !__atomic_load_n(&self->releases, __ATOMIC_SEQ_CST))
		usleep(1000);
	return NULL;
}

static inline void pair_sockets(struct rank *all, int ranks)
{
	for (int i = 0; i < ranks; i++) {
		all[i].transport = (struct vaccel_transport){ &all[i], socket_send, socket_receive,
							      count_release };
		all[i].options.transport = &all[i].transport;
		for (int j = 0; j < i; j++) {
			int pair[2];

			OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
			all[i].sockets[j] = pair[0];
			all[j].sockets[i] = pair[1];
		}
	}
}

static inline void close_sockets(struct rank *all, int ranks, int except)
{
	for (int i = 0; i < ranks; i++)
		for (int j = 0; j < ranks; j++)
			if (all[i].options.transport && i != except && i != j)
				close(all[i].sockets[j]);
}

/* A rank may end by SIGKILL, which no failed check does. */
static inline void run_ranks(enum way way, int ranks, void (*body)(struct rank *self))
{
	struct rank all[MOST_RANKS];
	pthread_t threads[MOST_RANKS];
	struct vaccel_comm_id id;
	int status;

	OK(vaccel_comm_make_id(&id));
	for (int i = 0; i < ranks; i++)
		all[i] = (struct rank){ i, ranks, id, rank_options, .body = body };
	if (way >= SOCKETS)
		pair_sockets(all, ranks);
	for (int i = 0; i < ranks; i++) {
		if (way == THREADS) {
			OK(pthread_create(&threads[i], NULL, be_rank, &all[i]));
		} else if (!fork()) {
			close_sockets(all, ranks, i);
			if (way == NAMESPACES)
				OK(unshare(CLONE_NEWNET));
			be_rank(&all[i]);
			_exit(0);
		}
	}
	close_sockets(all, ranks, -1);
	for (int i = 0; i < ranks; i++) {
		if (way == THREADS)
			OK(pthread_join(threads[i], NULL));
		else
			CHECK(wait(&status) > 0 && (!status || status == SIGKILL));
	}
}

static inline int sum_in_place(vaccel_comm_t comm, vaccel_stream_t stream, void *ptr, size_t count)
{
	return vaccel_all_reduce(comm, stream, ptr, ptr, count, VACCEL_TYPE_U32, VACCEL_COMM_SUM,
				 NULL);
}

/* A report names only the ranks that make their calls within a second of each other. */
static inline void start_together(const struct rank *self)
{
	OK(sum_in_place(self->comm, self->stream, NULL, 0));
	finish(self->stream);
}

/* Device memory of @count words, each of them @value. */
static inline uint32_t *filled(size_t count, uint32_t value)
{
	uint32_t *ptr = device_memory(count * sizeof(*ptr));

	OK(vaccel_fill(ptr, value, sizeof(*ptr), count * sizeof(*ptr)));
	return ptr;
}

static inline vaccel_comm_t duplicate(vaccel_comm_t comm, const char *name)
{
	struct vaccel_comm_options options = rank_options;
	vaccel_comm_t copy;

	options.name = name;
	OK(vaccel_comm_split(comm, 0, 0, &options, &copy));
	return copy;
}

#endif
