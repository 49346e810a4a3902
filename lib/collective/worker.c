// SPDX-License-Identifier: MIT
/* A communicator's thread: it steps the first job, and waits for whatever that needs. */
#include <semaphore.h>
#include <string.h>

#include "comm.h"
#include "runtime/doorbell.h"

#define WORKER_STACK (1 << 20)
/* An idle worker only has to notice that its context is gone. */
#define IDLE_NS VRT_SEC

void vcl_worker_kick(struct vcl_comm *comm)
{
	while (!comm->error && !comm->context->dead && vcl_step(comm) == VCL_NEEDS_NOTHING)
		;
	/* The other ranks depend on the job, so it cannot wait for the end of a batch of doorbells. */
	vrt_doorbells_flush();
	if (!STAILQ_EMPTY(&comm->jobs))
		vcl_bell_ring(&comm->board->bell);
}

static void work(struct vcl_comm *comm)
{
	const uint32_t seen = VCL_LOAD(comm->board->bell.rings);
	enum vcl_need need = VCL_NEEDS_JOB;

	if (comm->context->dead) {
		vcl_fail(comm, vrt_fail(-ENODEV, "the context of rank %d is gone", comm->rank));
		return;
	}
	if (comm->stage == VCL_WORKING) {
		need = vcl_step(comm);
		if (need == VCL_NEEDS_PEERS)
			vcl_diagnose_stall(comm);
		if (need != VCL_NEEDS_NOTHING)
			vcl_probes_receive(comm);
	}
	if (need == VCL_NEEDS_STREAM) {
		vcl_device_wait(STAILQ_FIRST(&comm->jobs)->due);
	} else if (need == VCL_NEEDS_DEVICE) {
		vcl_device_wait(vrt_stream_tail(comm->stream));
	} else if (need != VCL_NEEDS_NOTHING) {
		vrt_unlock();
		vcl_bell_wait(&comm->board->bell, seen,
			      vrt_deadline(need == VCL_NEEDS_JOB ? IDLE_NS : VCL_TICK_NS), true);
		vrt_lock();
	}
}

/* The peers are told first: a program often exits as soon as its stream fails. */
static void finish(struct vcl_comm *comm)
{
	const bool fails_streams = comm->error && comm->error != -ECANCELED &&
				   !(comm->flags & VACCEL_COMM_KEEP_STREAMS);

	while (vcl_device_is_busy(comm))
		vcl_device_wait(vrt_stream_tail(comm->stream));
	VCL_FOR_EACH_PEER(peer, comm) {
		struct vcl_link *link = &comm->links[peer];

		link->out->last_words = comm->last_words;
		VCL_STORE(link->out->counters.farewell, comm->error ?: -ESHUTDOWN);
		if (link->bell)
			vcl_bell_ring(link->bell);
	}
	if (comm->error)
		vcl_carriers_drain(comm);
	if (fails_streams)
		vrt_timeline_fail(comm->timeline, vcl_status(comm));
	else
		vrt_timeline_signal(comm->timeline, comm->queued);
	while (!STAILQ_EMPTY(&comm->jobs))
		vcl_job_drop_first(comm);
}

struct start {
	struct vcl_comm *comm;
	sem_t is_alive;
};

static void *worker(void *argument)
{
	struct start *start = argument;
	struct vcl_comm *comm = start->comm;

	pthread_mutex_lock(&comm->board->alive);
	sem_post(&start->is_alive);
	vrt_lock();
	while (!comm->error && comm->stage != VCL_LEAVING)
		work(comm);
	finish(comm);
	pthread_mutex_unlock(&comm->board->alive);
	comm->has_worker = false;
	vcl_bell_ring(&comm->board->bell);
	vrt_put(comm);
	vrt_unlock();
	return NULL;
}

int vcl_worker_start(struct vcl_comm *comm)
{
	struct start start = { .comm = comm };
	pthread_t thread;
	int err;

	sem_init(&start.is_alive, 0, 0);
	err = vrt_thread_start(&thread, "vaccel-comm", WORKER_STACK, worker, &start);
	while (!err && sem_wait(&start.is_alive))
		;
	sem_destroy(&start.is_alive);
	if (err)
		return vrt_fail(-ENOMEM, "cannot start a thread: %s", strerror(-err));
	pthread_detach(thread);
	vrt_get(comm);
	comm->has_worker = true;
	return 0;
}

void vcl_worker_stop(struct vcl_comm *comm)
{
	comm->stage = VCL_LEAVING;
	vcl_bell_ring(&comm->board->bell);
	while (comm->has_worker)
		vcl_sleep(comm, VCL_LOAD(comm->board->bell.rings), VRT_NEVER);
	vcl_carriers_drain(comm);
}

void vcl_sleep(struct vcl_comm *comm, uint32_t seen, int64_t deadline)
{
	vrt_unlock();
	vcl_bell_wait(&comm->board->bell, seen, deadline, false);
	vrt_lock();
}
