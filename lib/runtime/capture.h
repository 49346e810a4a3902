/* SPDX-License-Identifier: MIT */
/* Capture: how the rest of the runtime hands its work to a graph. See graph.h for the whole. */
#ifndef VRT_CAPTURE_H
#define VRT_CAPTURE_H

#include "graph.h"

/**
 * struct vrt_capture - a capture
 * @object: its being under way is one reference, and each event that was recorded in it has one.
 * @node: among those under way.
 * @graph: so far; NULL once the capture has ended.
 * @pool: for vaccel_malloc_on().
 * @branches: its streams. The first is where it began.
 * @thread: that began it.
 * @mode: as it was begun.
 * @refusal: the text of the first refusal, once that has invalidated it.
 * @invalidated: see there.
 */
struct vrt_capture {
	struct vrt_object object;
	LIST_ENTRY(vrt_capture) node;
	struct vrt_graph *graph;
	struct vrt_mempool *pool;
	STAILQ_HEAD(, vrt_branch) branches;
	const struct vrt_thread *thread;
	enum vaccel_capture_mode mode;
	char *refusal;
	bool invalidated;
};

/**
 * struct vrt_branch - a stream's part in a capture
 * @node: among the capture's.
 * @capture: the whole.
 * @stream: a reference.
 * @index: in positions.
 * @position: what its next node comes after.
 * @joined_at: where the program made it join, from the locator.
 */
struct vrt_branch {
	STAILQ_ENTRY(vrt_branch) node;
	struct vrt_capture *capture;
	struct vrt_stream *stream;
	uint32_t index;
	struct vrt_position position;
	void *joined_at;
};

/* Those that are under way. */
extern LIST_HEAD(vrt_captures, vrt_capture) vrt_captures;

/* On a capturing stream, make a node of a command, in place of vrt_submit(). */
int vrt_capture_command(struct vrt_stream *stream, const struct vrt_command *command);

/*
 * The same for work that is queued anew in each launch, by @action. Of @command, only the name and
 * the accesses count. The node takes a reference to @object.
 */
int vrt_capture_action(struct vrt_stream *stream, const struct vrt_command *command,
		       vrt_action_fn action, void *object);

/* The two halves of vaccel_stream_add_callback(). */
int vrt_stream_add_callback(struct vrt_stream *stream, vaccel_callback_fn fn, void *data,
			    unsigned int flags);
int vrt_capture_callback(struct vrt_stream *stream, vaccel_callback_fn fn, void *data,
			 unsigned int flags);

/* Make any stream wait for a place in a capture. */
int vrt_capture_wait(struct vrt_stream *stream, struct vrt_capture *capture,
		     const struct vrt_position *position);

/* A capturing stream's context is being destroyed. */
void vrt_capture_abandon(struct vrt_capture *capture);

/*
 * capture_rules.c. Refuse a call: invalidate @capture, unless that is NULL, set the last error,
 * and return -EILSEQ. The format says what the program did.
 */
int vrt_capture_refuse(struct vrt_capture *capture, enum vaccel_capture_error reason,
		       const char *format, ...) __attribute__((format(printf, 3, 4), cold));

/* 0, or the refusal of more work in a capture that is invalidated. */
int vrt_capture_check_valid(struct vrt_capture *capture);

/* Each of these refuses what it describes, or gives 0. @what is a call, or some other phrase. */

/* Anything on a capturing stream. */
int vrt_forbid_in_capture(const struct vrt_stream *stream, const char *what);
/* A wait for the streams of @only, or if that is NULL of @device, while one is capturing. */
int vrt_forbid_idle_wait(const struct vrt_context *only, int device);
/* An unsafe call, in the sense of <vaccel/graph.h>. */
int vrt_forbid_unsafe(const char *what);

/**
 * struct vrt_locator - finds lines in the program, for refusals
 * @prepare: is called before each capture, with no lock held.
 * @here: where this thread is. The result lasts for ever.
 * @describe: such a result as "FILE:LINE", to be freed.
 *
 * The checker can read stacks, so it sets this from a constructor, even when it is off.
 */
extern struct vrt_locator {
	void (*prepare)(void);
	void *(*here)(void);
	char *(*describe)(void *site);
} vrt_locator;

#endif
