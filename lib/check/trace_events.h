/* SPDX-License-Identifier: MIT */
/*
 * Events of the Trace Event Format, one to a line, appended to a file that many
 * processes share. Any thread may call these, with or without the runtime's lock.
 */
#ifndef VCK_TRACE_EVENTS_H
#define VCK_TRACE_EVENTS_H

#include <stdbool.h>
#include <stdint.h>

void vck_events_start(const char *path);
bool vck_events_on(void);
void vck_events_flush(void);

/* Any text as a JSON string, to be freed. */
char *vck_quote(const char *text);

/* A track is a thread's id, or one of these, which no thread has. Lower ranks are drawn first. */
int vck_new_track(const char *name, int rank);
int vck_thread_track(void);

/* Times are of CLOCK_MONOTONIC, in nanoseconds. @name is quoted, and @args is an object's inside. */
void vck_emit_slice(int track, const char *category, const char *name, uint64_t start, uint64_t end,
		    const char *args);

/* An arrow leaves the slice around one time, and reaches the first slice after another. */
uint64_t vck_new_arrow(void);
void vck_emit_arrow_tail(int track, uint64_t arrow, uint64_t time);
void vck_emit_arrow_head(int track, uint64_t arrow, uint64_t time);

/* The values are the format's phases. */
enum vck_annotation {
	VCK_PUSH = 'B',
	VCK_POP = 'E',
	VCK_MARK = 'i',
	VCK_START = 'b',
	VCK_END = 'e',
};

/* By this thread. @name is quoted, and @range joins a start to its end; it is otherwise 0. */
void vck_emit_annotation(enum vck_annotation phase, const char *name, uint64_t time,
			 uint64_t range);

#endif
