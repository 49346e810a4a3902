/* SPDX-License-Identifier: MIT */
/*
 * The advisor finds waits that a weaker call could replace, for `vaccel check --advise`.
 *
 * Judging each wait alone would be wrong: in a loop, each of two waits can be needless because of
 * the other. So when a line first waits, the advisor starts a scenario for each weaker call: the
 * same run, with that call in place of every wait of the line. Each scenario has vector clocks of
 * its own, beside those of the real run. It is refuted as soon as it lacks some order that the real
 * run has and uses. The scenarios that are left at the end are the advice.
 *
 *   advisor.c    takes the runtime's hooks
 *   line.c       decides which line of the program a wait belongs to
 *   clock.c      keeps the vector clocks of all scenarios
 *   track.c      follows each stream, and the places in it that events and lines name
 *   scenario.c   starts scenarios, gives them the order of each wait, and refutes them
 *   memory.c     finds the order that accesses and frees need
 *   wait_log.c   words the advice, and tells `vaccel check`, which merges all processes
 *
 * Wherever it saves memory or cannot see, it errs towards refuting. All of it is under the
 * runtime's lock. Documentation/waits.rst gives the rules as users see them.
 */
#ifndef VAD_ADVISOR_H
#define VAD_ADVISOR_H

#include <vaccel/check.h>

#include "observers/checker/site.h"
#include "runtime/stream.h"

#define VAD_MAX_TRACKS 256
#define VAD_MAX_SCENARIOS 1024
/* The most streams that one piece of advice names. */
#define VAD_MAX_NAMED 4

/* A clock has, for each stream, the latest command of each of these ever narrower kinds. */
enum vad_level {
	/* Any but a wait for another stream. */
	VAD_WORK,
	/* One that takes time, which an event's timestamp does not. */
	VAD_BUSY,
	/* One whose effects the host can use unseen, such as a copy to pinned memory. */
	VAD_VISIBLE,
	/* One that depends on another process. */
	VAD_EXTERNAL,
	VAD_LEVELS,
};

/* One vector clock for each scenario. It is counted, and NULL is the empty one. */
struct vad_clock;

/**
 * struct vad_position - a place in a stream
 * @track: the stream.
 * @points: its latest command of each level, up to there.
 * @after: what that place comes after on other streams; a reference.
 */
struct vad_position {
	struct vad_track *track;
	uint64_t points[VAD_LEVELS];
	struct vad_clock *after;
};

/**
 * struct vad_track - a stream; when it has ended, a later one may take the track over
 * @index: in vad_tracks.
 * @source: its timeline, or NULL once that is released.
 * @name: a copy of @source's.
 * @device: its device.
 * @offset: is added to the timeline's points, so that they follow those of earlier streams.
 * @now: its tail.
 * @last_wait: the point of its last wait for another stream.
 * @queuer: the last thread to queue work on it.
 * @waiter: the last thread whose wait found more of its work over.
 * @checked: for each track, a point that this one is known to come after in every scenario.
 * @freed: for each track, its last access to memory that went back to this stream's pool.
 */
struct vad_track {
	size_t index;
	struct vrt_timeline *source;
	char name[sizeof_field(struct vrt_timeline, name)];
	int device;
	uint64_t offset;
	struct vad_position now;
	uint64_t last_wait;
	const void *queuer;
	const void *waiter;
	uint64_t checked[VAD_MAX_TRACKS];
	uint64_t freed[VAD_MAX_TRACKS];
};

/* The last command that a line of the program has queued, on any stream. */
struct vad_mark {
	SLIST_ENTRY(vad_mark) node;
	const struct vck_place *place;
	struct vad_position position;
};

/* What a line does. The first three are calls that only wait; the rest wait on the way. */
enum vad_wait {
	VAD_STREAM_WAIT,
	VAD_SYNCHRONIZE,
	VAD_DEVICE_SYNCHRONIZE,
	VAD_VALUE,
	VAD_DOWNLOAD,
	VAD_UPLOAD,
	VAD_SHAPE,
};

/**
 * struct vad_line - the waits of one kind at one line of the program
 * @wait: that kind.
 * @key: names it, in every process.
 * @site: of the first wait.
 * @label: the operator that waits, interned; or NULL.
 * @thread: that made the first wait.
 * @count: its counter in the log, or NULL.
 */
struct vad_line {
	enum vad_wait wait;
	char *key;
	struct vck_site *site;
	const char *label;
	const void *thread;
	char *count;
};

/* What stands in for a line's waits, from the weakest. */
enum vad_change {
	VAD_REMOVE,
	/* The streams that need the order wait, and the host does not. */
	VAD_STREAMS_WAIT,
	/* A wait for one stream, in place of its device. */
	VAD_ONE_STREAM,
	/* A wait for an event that is recorded after an earlier line. */
	VAD_EARLIER_EVENT,
};

/**
 * struct vad_scenario - the run, with one line changed
 * @row: its place in vad_scenarios, and in each clock.
 * @serial: counts scenarios from 1. Until it began, it was the same as the real run.
 * @line: NULL for the real run.
 * @change: what is done there.
 * @track: for VAD_ONE_STREAM.
 * @mark: for VAD_EARLIER_EVENT.
 * @waiting: for VAD_STREAMS_WAIT, the interned names of the streams that must wait.
 * @awaited: and in place of a wait for a device, of those that they must wait for.
 */
struct vad_scenario {
	size_t row;
	uint64_t serial;
	struct vad_line *line;
	enum vad_change change;
	struct vad_track *track;
	const struct vad_mark *mark;
	const char *waiting[VAD_MAX_NAMED];
	const char *awaited[VAD_MAX_NAMED];
};

/* The first is the real run. A refuted scenario leaves a NULL, which a later one replaces. */
extern struct vad_scenario *vad_scenarios[VAD_MAX_SCENARIOS];
extern size_t vad_scenario_rows;
extern uint64_t vad_scenarios_begun;
#define VAD_REAL (vad_scenarios[0])

/* Each scenario but the real run. The body may refute it. */
#define vad_for_each_scenario(scenario)                         \
	for (size_t row_ = 1; row_ < vad_scenario_rows; row_++) \
		for ((scenario) = vad_scenarios[row_]; (scenario); (scenario) = NULL)

extern struct vad_track *vad_tracks[VAD_MAX_TRACKS];
extern size_t vad_track_count;

/* What the host has waited for. All that is queued later comes after it. */
extern struct vad_clock *vad_host;

/* clock.c */
struct vad_clock *vad_clock_get(struct vad_clock *clock);
void vad_clock_put(struct vad_clock *clock);
uint64_t vad_clock_point(const struct vad_clock *clock, const struct vad_scenario *scenario,
			 const struct vad_track *track, enum vad_level level);
/* In one scenario, put a clock that the caller holds after a position. */
void vad_clock_join(struct vad_clock **clock, const struct vad_scenario *scenario,
		    const struct vad_position *position);

/* The last command of @track that comes before @position, or before the host if that is NULL. */
uint64_t vad_known(const struct vad_position *position, const struct vad_scenario *scenario,
		   const struct vad_track *track, enum vad_level level);

/* track.c. The first is NULL for a timeline that is no stream's, or once tracks have run out. */
struct vad_track *vad_track_of(struct vrt_timeline *timeline);
void vad_track_release(struct vrt_timeline *timeline);
/* False once tracks have run out, which ends all advice. */
bool vad_has_tracks(void);
/* The stream's last command, at @point, is of @level and of those below it. */
void vad_track_advance(struct vad_track *track, uint64_t point, enum vad_level level);
void vad_keep_position(const struct vrt_point *point, bool keep);
/* Borrowed until the next change. If the place is forgotten, every scenario is refuted. */
bool vad_position_at(const struct vrt_point *point, struct vad_position *position);
/* The marks on the way to @end that the host has not waited for, latest first; to be freed. */
const struct vad_mark **vad_marks_before(const struct vad_position *end, size_t *count);

/*
 * line.c: count a wait of this thread's, and return its line; or NULL if it is not the program's.
 * It is for @awaited, or else for @device, or with NULL and -1 for nothing.
 */
struct vad_line *vad_line_here(enum vad_wait wait, const struct vad_position *awaited, int device);

/* scenario.c */
void vad_begin_scenarios(struct vad_line *line, const struct vad_position *awaited, int device);
/* A stream, or the host if @waiter is NULL, waits. @line is NULL if the wait must stay. */
void vad_apply_wait(const struct vad_line *line, struct vad_track *waiter,
		    const struct vad_position *awaited);
/* A call of the host has made all its waits. @is_new: they found more work over. */
void vad_finish_host_wait(const struct vad_line *line, bool is_new);
/* A query has found @position over. */
void vad_apply_query(const struct vad_position *position);
void vad_refute(struct vad_scenario *scenario);
/* Those of one line; or with NULL, all. */
void vad_refute_line(const struct vad_line *line);
/* As far as the real run has it, @point must come before the next work of @user, or the host. */
void vad_require(struct vad_track *user, const struct vad_track *track, uint64_t point);
/* Something out of sight follows @position, so that must come after all that it really does. */
void vad_require_all(const struct vad_position *position);
/* Refute the changes to synchronize calls that leave the host ahead of any work. */
void vad_require_synchronized(void);

/* memory.c. The first returns whether the host could use that memory unseen. */
bool vad_access(struct vad_track *track, uint64_t point, const struct vrt_access *access);
void vad_allocated(struct vrt_block *block);
void vad_freed(struct vrt_block *block);
/* Memory leaves a stream's pool once that stream's own work is over. */
void vad_pool_released(struct vrt_stream *stream);
void vad_segment_released(struct vrt_segment *segment);

/* wait_log.c */
bool vad_is_suppressed(const struct vad_line *line);
void vad_log_line(struct vad_line *line, struct vad_scenario *const *scenarios, size_t count);
void vad_log_refuted(const struct vad_scenario *scenario);
/* Add a stream's name to the scenario's @list, which is "waiting" or "awaited". */
void vad_log_stream(const struct vad_scenario *scenario, const char *list, const char *name);

#endif
