/* SPDX-License-Identifier: MIT */
/* What a stream's callbacks share with the runners that may serve them. */
#ifndef VRT_CALLBACK_H
#define VRT_CALLBACK_H

#include "stream.h"

/**
 * struct vrt_callback - one call to make
 * @node: among its stream's.
 * @fn: what to call.
 * @data: its argument.
 * @due: the stream's point at which.
 * @release: what the callback timeline then rises to; 0 if it holds nothing back.
 * @armed: the runner's eventfd will be told when it is due.
 * @has_failed: it has called vaccel_callback_fail().
 */
struct vrt_callback {
	STAILQ_ENTRY(vrt_callback) node;
	vaccel_callback_fn fn;
	void *data;
	uint64_t due;
	uint64_t release;
	bool armed;
	bool has_failed;
};

/* A runner. Its streams hold references to it, until they or it are destroyed. */
struct vrt_runner {
	struct vrt_object object;
	LIST_ENTRY(vrt_runner) node;
	TAILQ_HEAD(, vrt_stream) streams;
	int eventfd;
};

/* The stream's first callback and its point, unless there is none or it is running. */
struct vrt_callback *vrt_callback_next(struct vrt_stream *stream, struct vrt_point *due);

/* Run that callback, whose point is over, with the lock dropped. */
void vrt_callback_run(struct vrt_stream *stream, const struct vrt_point *due);

/* With no @runner, the stream goes back to a thread of its own. */
int vrt_callbacks_set_runner(struct vrt_stream *stream, struct vrt_runner *runner);

#endif
