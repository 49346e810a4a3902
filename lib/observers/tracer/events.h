/* SPDX-License-Identifier: MIT */
/*
 * Events of the Trace Event Format, one to a line, appended to a file that many
 * processes share. Any thread may call these, with or without the runtime's lock.
 */
#ifndef VTR_EVENTS_H
#define VTR_EVENTS_H

#include <stdbool.h>
#include <stdint.h>

void vtr_events_start(const char *path);
/* Also write the events to a timeline of this process's own. Both return an errno, as is. */
int vtr_timeline_open(const char *path);
int vtr_timeline_close(void);
/* Whether events go anywhere. */
bool vtr_events_on(void);
void vtr_events_flush(void);

/* Any text as a JSON string, to be freed. */
char *vtr_quote(const char *text);

/* A track is a thread's id, or one of these, which no thread has. Lower ranks are drawn first. */
int vtr_new_track(const char *name, int rank);
int vtr_thread_track(void);

/* Name the process by its rank in the first of its largest communicators. */
void vtr_name_rank(int rank, int ranks);

/* Times are of CLOCK_MONOTONIC, in nanoseconds. @name is quoted, and @args is an object's inside. */
void vtr_emit_slice(int track, const char *category, const char *name, uint64_t start, uint64_t end,
		    const char *args);

/* An arrow leaves the slice around one time, and reaches the first slice after another. */
uint64_t vtr_new_arrow(void);
void vtr_emit_arrow_tail(int track, uint64_t arrow, uint64_t time);
void vtr_emit_arrow_head(int track, uint64_t arrow, uint64_t time);

/* The values are the format's phases. */
enum vtr_annotation {
	VTR_PUSH = 'B',
	VTR_POP = 'E',
	VTR_MARK = 'i',
	VTR_START = 'b',
	VTR_END = 'e',
};

/* By this thread. @name is quoted, and @range joins a start to its end; it is otherwise 0. */
void vtr_emit_annotation(enum vtr_annotation phase, const char *name, uint64_t time,
			 uint64_t range);

#endif
