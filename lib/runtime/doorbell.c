// SPDX-License-Identifier: MIT
#include "doorbell.h"

#include "backend/mutex.h"
#include "backend/transport.h"
#include "backend/uring.h"
#include "observer.h"

#define MAX_DUE 64

size_t vrt_doorbells_due;

/* Each with a reference. */
static struct vrt_context *due[MAX_DUE];
static __thread unsigned int open_batches;

static int ring_by_uring(struct vrt_context *const *contexts, size_t count)
{
	struct vrt_uring *uring;
	int err;

	VRT_TRY(vrt_uring_get(&uring));
	for (size_t i = 0; i < count; i++)
		vrt_uring_add_doorbell(uring, contexts[i]->link->fd);
	err = vrt_uring_submit(uring);
	vrt_uring_put(uring);
	return err;
}

/* The work is queued already, so a wake-up must not be lost, whatever the transport should be. */
static void ring(struct vrt_context *const *contexts, size_t count)
{
	if (vrt_transport_is_uring(contexts[0]->link, VRT_USE_DOORBELLS, count)) {
		int err = ring_by_uring(contexts, count);

		if (!err)
			return;
		vrt_transport_failed(err);
	}
	/* If the device is gone, the timelines have failed, and say so. */
	for (size_t i = 0; i < count; i++)
		vrt_backend->request(contexts[i]->link, VACCEL_IOCTL_RING,
				     &(struct vaccel_ring){ 0 });
}

void vrt_doorbells_ring_due(void)
{
	ring(due, vrt_doorbells_due);
	while (vrt_doorbells_due)
		vrt_put(due[--vrt_doorbells_due]);
}

void vrt_doorbell_ring(struct vrt_context *context)
{
	/* An observer that holds doorbells rings one only when it needs the work to run. */
	if (!open_batches || vrt_hold_doorbells) {
		ring(&context, 1);
		return;
	}
	for (size_t i = vrt_doorbells_due; i--;)
		if (due[i] == context)
			return;
	if (vrt_doorbells_due == MAX_DUE)
		vrt_doorbells_ring_due();
	due[vrt_doorbells_due++] = vrt_get(context);
}

/*
 * The caller cannot leave its shard and ring under the lock, whose holder may be waiting for this
 * very work. So holders of shards take turns at the transport's state by a mutex of their own.
 */
void vrt_doorbell_ring_in_shard(struct vrt_context *context)
{
	static struct vrt_mutex ringing;

	vrt_mutex_lock(&ringing);
	ring(&context, 1);
	vrt_mutex_unlock(&ringing);
}

bool vrt_in_batch(void)
{
	return open_batches;
}

int vaccel_batch_begin(void)
{
	VRT_CALL();
	open_batches++;
	return 0;
}

int vaccel_batch_end(void)
{
	VRT_CALL();
	if (!open_batches)
		return vrt_fail(-EINVAL, "this thread has begun no batch");
	if (!--open_batches)
		vrt_doorbells_flush();
	return 0;
}
