// SPDX-License-Identifier: MIT
#include "comm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/capture.h"

#define DEFAULT_TIMEOUT_NS (600 * VRT_SEC)
/* The slots that two ranks cycle through fit in a cache. More ranks have smaller ones. */
#define MAX_SLOT_SIZE (256 << 10)
#define MIN_SLOT_SIZE (32 << 10)

/* What each rank gives to a split. The first rank of each color provides the id. */
struct split_entry {
	int32_t color;
	int32_t key;
	struct vcl_id id;
};

struct vcl_comms vcl_comms;

static void release_comm(struct vrt_object *object)
{
	struct vcl_comm *comm = (struct vcl_comm *)object;

	LIST_REMOVE(comm, node);
	vcl_device_close(comm);
	while (!LIST_EMPTY(&comm->segments))
		vrt_segment_release(LIST_FIRST(&comm->segments));
	for (int peer = 0; peer < comm->ranks; peer++) {
		if (comm->links[peer].board)
			munmap(comm->links[peer].board, vcl_board_size(comm));
		vcl_carrier_free(comm->links[peer].carrier);
	}
	if (comm->board)
		munmap(comm->board, vcl_board_size(comm));
	vrt_put(comm->last.timeline);
	vrt_put(comm->timeline);
	vrt_put(comm->context);
	free(comm);
}

int vcl_comm_get(vaccel_comm_t handle, struct vcl_comm **comm)
{
	*comm = vrt_handle_find(handle, VRT_COMM);
	if (!*comm)
		return -EBADF;
	vrt_get(*comm);
	if ((*comm)->stage == VCL_LEAVING)
		return vrt_fail(-EBADF, "communicator \"%s\" is being destroyed", (*comm)->name);
	return 0;
}

static int map_board(struct vcl_comm *comm, int fd)
{
	void *board = fd < 0 || ftruncate(fd, (off_t)vcl_board_size(comm)) ?
			      MAP_FAILED :
			      mmap(NULL, vcl_board_size(comm), PROT_READ | PROT_WRITE, MAP_SHARED,
				   fd, 0);
	pthread_mutexattr_t attributes;

	if (board == MAP_FAILED)
		return vrt_fail(-errno, "cannot make shared memory: %m");
	comm->board = board;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&comm->board->alive, &attributes);
	pthread_mutexattr_destroy(&attributes);
	for (int peer = 0; peer < comm->ranks; peer++)
		comm->links[peer].out = &comm->board->to[peer];
	return 0;
}

static int join(struct vcl_comm *comm, int board_fd)
{
	int64_t deadline = vrt_deadline(comm->timeout_ns);
	int err;

	VRT_TRY(map_board(comm, board_fd));
	VRT_TRY(vcl_device_open(comm));
	VRT_TRY(vcl_worker_start(comm));
	err = comm->transport.send ? vcl_join_carried(comm, deadline) :
				     vcl_join_shared(comm, board_fd, deadline);
	if (!err)
		err = vrt_handle_open(&comm->object, VRT_COMM);
	if (err) {
		vcl_fail(comm, err);
		vcl_worker_stop(comm);
		return err;
	}
	comm->stage = VCL_WORKING;
	vcl_bell_ring(&comm->board->bell);
	VRT_NOTIFY(joined, comm->rank, comm->ranks);
	return 0;
}

static int check_creation(const struct vcl_id *id, int rank, int ranks,
			  const struct vaccel_comm_options *options)
{
	uint64_t machine = 0;

	VRT_TRY(vrt_check_flags(options->flags, VACCEL_COMM_KEEP_STREAMS));
	VRT_TRY(vcl_check_id(id));
	if (ranks < 1 || ranks > VACCEL_COMM_MAX_RANKS)
		return vrt_fail(-EINVAL, "a communicator has 1 to %d ranks, not %d",
				VACCEL_COMM_MAX_RANKS, ranks);
	if (rank < 0 || rank >= ranks)
		return vrt_fail(-EINVAL, "there is no rank %d among %d", rank, ranks);
	if (options->transport) {
		VRT_NEED(options->transport->send);
		VRT_NEED(options->transport->receive);
		return 0;
	}
	VRT_TRY(vaccel_comm_machine(&machine));
	if (machine != id->machine)
		return vrt_fail(-EXDEV,
				"rank %d shares no memory with the rank that made the id: it is on "
				"another machine, in another network namespace, or another user's",
				rank);
	return 0;
}

/* Once a carrier has started, the last one releases the transport, and @options lose it. */
static int create(struct vrt_context *context, const struct vcl_id *id, int rank, int ranks,
		  struct vaccel_comm_options *options, vaccel_comm_t *handle)
{
	VRT_AUTO struct vcl_comm *comm = NULL;
	int board_fd, err;

	VRT_TRY(check_creation(id, rank, ranks, options));
	comm = vrt_new(sizeof(*comm) + ranks * sizeof(*comm->links), release_comm);
	if (!comm)
		return -ENOMEM;
	LIST_INSERT_HEAD(&vcl_comms, comm, node);
	STAILQ_INIT(&comm->jobs);
	comm->context = vrt_get(context);
	comm->token = id->token;
	comm->rank = rank;
	comm->ranks = ranks;
	comm->flags = options->flags;
	comm->timeout_ns = options->timeout_ns ?: DEFAULT_TIMEOUT_NS;
	comm->thread = &vrt_thread;
	comm->slot_size = MAX_SLOT_SIZE;
	for (int fit = 2; fit < ranks && comm->slot_size > MIN_SLOT_SIZE; fit *= 2)
		comm->slot_size /= 2;
	if (options->name)
		snprintf(comm->name, sizeof(comm->name), "%s", options->name);
	else
		snprintf(comm->name, sizeof(comm->name), "%08" PRIx32, (uint32_t)id->token);
	if (options->transport)
		comm->transport = *options->transport;

	board_fd = memfd_create("vaccel-board", MFD_CLOEXEC);
	err = join(comm, board_fd);
	if (board_fd >= 0)
		close(board_fd);
	if (comm->owns_transport)
		options->transport = NULL;
	if (err)
		return vrt_wrap(err, "communicator \"%s\"", comm->name);
	*handle = comm->object.handle;
	return 0;
}

/* This runs with no lock held, for a transport that no thread was started to use. */
static void release_unused_transport(const struct vaccel_comm_options *options)
{
	if (options->transport && options->transport->release)
		options->transport->release(options->transport->data);
}

#define OPTIONS(name) \
	struct vaccel_comm_options name __attribute__((cleanup(release_unused_transport))) = { 0 }

int vaccel_comm_create(vaccel_context_t context_handle, const struct vaccel_comm_id *id, int rank,
		       int ranks, const struct vaccel_comm_options *options, vaccel_comm_t *comm)
{
	OPTIONS(ours);
	struct vcl_id decoded;

	VRT_TRY(vrt_struct_in(&ours, sizeof(ours), options));
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;

	VRT_NEED(id);
	VRT_NEED(comm);
	VRT_TRY(vrt_context_get(context_handle, &context));
	memcpy(&decoded, id, sizeof(decoded));
	return create(context, &decoded, rank, ranks, &ours, comm);
}

/* The gather has a stream of its own, which a failure of @parent may take with it. */
static int gather_entries(struct vcl_comm *parent, const struct split_entry *own,
			  struct split_entry *entries)
{
	const size_t size = parent->ranks * sizeof(*own);
	struct vrt_stream *stream;
	struct vrt_block *block;
	int err;

	VRT_TRY(vrt_allocate(parent->context, NULL, NULL, size, VACCEL_MEMORY_HOST, &block));
	((struct split_entry *)block->addr)[parent->rank] = *own;
	err = vrt_stream_create(parent->context, &(struct vaccel_stream_options){ .depth = 4 },
				VRT_STREAM_INTERNAL, &stream);
	if (err) {
		vrt_free(block);
		return err;
	}
	vrt_get(stream);
	err = vcl_gather_for_split(parent, stream, (char *)block->addr, sizeof(*own));
	if (!err)
		err = vrt_synchronize(vrt_stream_tail(stream), VACCEL_FOREVER);
	if (!err)
		memcpy(entries, (void *)block->addr, size);
	if (!stream->closed) {
		vrt_record_use(block, stream);
		vrt_stream_close(stream);
	}
	vrt_free(block);
	vrt_put(stream);
	return err ?: vcl_status(parent);
}

int vaccel_comm_split(vaccel_comm_t handle, int color, int key,
		      const struct vaccel_comm_options *options, vaccel_comm_t *comm)
{
	OPTIONS(ours);
	struct split_entry own = { .color = color, .key = key }, entries[VACCEL_COMM_MAX_RANKS];
	int rank = 0, ranks = 0, first = 0;

	VRT_TRY(vrt_struct_in(&ours, sizeof(ours), options));
	VRT_CALL();
	VRT_AUTO struct vcl_comm *parent = NULL;

	VRT_NEED(comm);
	VRT_TRY(vcl_comm_get(handle, &parent));
	if (color < VACCEL_COMM_NO_COLOR)
		return vrt_fail(-EINVAL, "color %d is negative", color);
	if (vcl_in_group())
		return vrt_fail(-EINVAL, "a communicator cannot be split inside a group");
	VRT_TRY(vrt_forbid_unsafe("splitting a communicator"));
	if (!options) {
		ours.flags = parent->flags;
		ours.timeout_ns = parent->timeout_ns;
	}
	VRT_TRY(vcl_make_id(&own.id));
	VRT_TRY(gather_entries(parent, &own, entries));
	*comm = 0;
	if (color == VACCEL_COMM_NO_COLOR)
		return 0;
	for (int i = 0; i < parent->ranks; i++) {
		if (entries[i].color != color)
			continue;
		if (!ranks++)
			first = i;
		rank += entries[i].key < key || (entries[i].key == key && i < parent->rank);
	}
	return create(parent->context, &entries[first].id, rank, ranks, &ours, comm);
}

static void abort_comm(struct vcl_comm *comm)
{
	vcl_fail(comm, vrt_fail(-ECANCELED, "rank %d aborted it", comm->rank));
}

int vaccel_comm_destroy(vaccel_comm_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vcl_comm *comm = NULL;
	int err;

	VRT_TRY(vcl_comm_get(handle, &comm));
	if (!vcl_any_failed)
		VRT_NOTIFY(locate, &comm->last_words.site);
	/* The handle stays open meanwhile, so that another thread can abort. */
	err = vrt_wait(&(struct vrt_point){ comm->timeline, comm->queued }, VRT_NEVER);
	if (!err && !comm->error && comm->last.timeline)
		vrt_synchronize(comm->last, VACCEL_FOREVER);
	if (comm->stage == VCL_LEAVING)
		return vrt_fail(-EBADF, "communicator \"%s\" has been destroyed", comm->name);
	if (err)
		abort_comm(comm);
	vrt_handle_close(&comm->object);
	vcl_worker_stop(comm);
	return err == -EINTR ? vrt_fail(err, "the wait was interrupted") : 0;
}

int vaccel_comm_abort(vaccel_comm_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vcl_comm *comm = NULL;

	VRT_TRY(vcl_comm_get(handle, &comm));
	abort_comm(comm);
	return 0;
}

int vaccel_comm_status(vaccel_comm_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vcl_comm *comm = NULL;

	VRT_TRY(vcl_comm_get(handle, &comm));
	return vcl_status(comm);
}

int vaccel_comm_set_timeout(vaccel_comm_t handle, int64_t timeout_ns)
{
	VRT_CALL();
	VRT_AUTO struct vcl_comm *comm = NULL;

	VRT_TRY(vcl_comm_get(handle, &comm));
	comm->timeout_ns = timeout_ns ?: DEFAULT_TIMEOUT_NS;
	return 0;
}

int vaccel_comm_get_info(vaccel_comm_t handle, struct vaccel_comm_info *info)
{
	VRT_CALL();
	VRT_AUTO struct vcl_comm *comm = NULL;

	VRT_TRY(vcl_comm_get(handle, &comm));
	const struct vaccel_comm_info ours = {
		.device = comm->context->device,
		.rank = comm->rank,
		.ranks = comm->ranks,
	};
	return vrt_struct_out(info, &ours, sizeof(ours));
}
