// SPDX-License-Identifier: MIT
/*
 * Cycles of waits. A stream can wait only for work that was queued before, so every
 * cycle passes through the host: a gate that nobody can release, or a callback that
 * cannot start or return. Threads that wait with no time limit are known here.
 */
#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "observers/common/support.h"
#include "runtime/sleep.h"
#include "shadow.h"

/* A stall must last this long, in case a thread was only about to wake. */
#define STALL_NS (2 * VRT_SEC)

/**
 * struct sleeper - a thread in such a wait
 * @node: among them.
 * @points: of which it needs one; NULL while it is awake.
 * @count: how many.
 * @callbacks: the timeline of the callback that it is in, or NULL.
 * @site: where it waits, in a callback.
 * @id: its thread's.
 * @thread: the same, as the runtime knows it.
 * @quiet_since: when it began to sleep, or last found that the program had made calls.
 * @quiet_activity: the count of calls then.
 * @visiting: a search for a cycle is passing through it.
 * @stalled_since: when it first found that nothing can move; 0 if something could.
 * @activity: the count of calls then.
 */
struct sleeper {
	LIST_ENTRY(sleeper) node;
	const struct vrt_point *points;
	size_t count;
	const struct vrt_timeline *callbacks;
	struct vck_site *site;
	pid_t id;
	const struct vrt_thread *thread;
	int64_t quiet_since;
	uint64_t quiet_activity;
	bool visiting;
	int64_t stalled_since;
	uint64_t activity;
};

static __thread struct sleeper self;
static LIST_HEAD(, sleeper) sleepers;
static uint64_t activity;

void vck_note_activity(void)
{
	activity++;
}

static bool waits_for(const struct sleeper *sleeper, const struct sleeper *other)
{
	return other->callbacks && sleeper->count == 1 &&
	       vrt_is_held_by(sleeper->points, other->callbacks);
}

/* The next callback on a way from @sleeper back to this thread's, or NULL. */
static struct sleeper *way_back(struct sleeper *sleeper)
{
	struct sleeper *next;

	sleeper->visiting = true;
	LIST_FOREACH(next, &sleepers, node)
		if (waits_for(sleeper, next) &&
		    (next == &self || (!next->visiting && way_back(next))))
			break;
	sleeper->visiting = false;
	return next;
}

/* Other ranks end a collective. The library itself finds cycles among those. */
static bool needs_host(const struct vrt_point *hold, void *data __always_unused)
{
	return hold->timeline->kind != VRT_TIMELINE_COLLECTIVES;
}

static bool is_held(const struct sleeper *sleeper)
{
	for (size_t i = 0; i < sleeper->count; i++)
		if (!vrt_visit_holds(&sleeper->points[i], needs_host, NULL))
			return false;
	return true;
}

static void read_task_file(const char *id, const char *name, char *text, size_t size)
{
	char *path = vob_format("/proc/self/task/%s/%s", id, name);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = read(fd, text, size - 1);

	text[max(length, (ssize_t)0)] = '\0';
	close(fd);
	free(path);
}

/* Whether a thread will stay as it is, unless another thread of the program acts. */
static bool is_parked(const char *id)
{
	unsigned long number, word, operation, value, timeout;
	const struct sleeper *sleeper;
	char text[256];

	LIST_FOREACH(sleeper, &sleepers, node)
		if (sleeper->id == strtol(id, NULL, 10))
			return is_held(sleeper);
	read_task_file(id, "comm", text, sizeof(text));
	if (!strncmp(text, "vaccel", strlen("vaccel")) && strcmp(text, "vaccel-callback\n") != 0)
		return true;
	read_task_file(id, "syscall", text, sizeof(text));
	return sscanf(text, "%lu %lx %lx %lx %lx", &number, &word, &operation, &value, &timeout) ==
		       5 &&
	       number == SYS_futex && operation & FUTEX_PRIVATE_FLAG && !timeout;
}

static bool all_threads_are_parked(void)
{
	DIR *tasks = opendir("/proc/self/task");
	const struct dirent *task;
	bool parked = tasks;

	while (parked && (task = readdir(tasks)))
		parked = task->d_name[0] == '.' || is_parked(task->d_name);
	if (tasks)
		closedir(tasks);
	return parked;
}

static bool has_stalled(void)
{
	if (self.activity != activity || !is_held(&self) || !all_threads_are_parked()) {
		self.activity = activity;
		self.stalled_since = 0;
		return false;
	}
	if (!self.stalled_since)
		self.stalled_since = vrt_now();
	return vrt_now() - self.stalled_since >= STALL_NS;
}

static bool name_hold(const struct vrt_point *hold, void *name)
{
	*(const char **)name = hold->timeline->name;
	return needs_host(hold, NULL);
}

/* The action reads "wait for STREAM, which HOLD holds back,". */
static char *describe_wait(const struct vrt_point *point)
{
	const char *hold = "a callback";

	vrt_visit_holds(point, name_hold, &hold);
	return vob_format("wait for %s, which %s holds back,", point->timeline->name, hold);
}

static void report_cycle(const struct vrt_point *point, const struct sleeper *other)
{
	char *ours = describe_wait(point), *theirs = other ? describe_wait(other->points) : NULL;
	struct vck_finding finding = { .kind = VCK_DEADLOCK };

	if (other)
		finding.accesses[0] = (struct vck_reported_access){ theirs, .site = other->site };
	finding.accesses[other != NULL] = (struct vck_reported_access){ ours,
									.site = vck_site_here() };
	vck_report(&finding);
	free(ours);
	free(theirs);
}

void vck_refused_wait(const struct vrt_point *point)
{
	report_cycle(point, NULL);
}

void vck_sleep(const struct vrt_point *points, size_t count, int *err)
{
	const struct vrt_stream *in_callback = vrt_thread.callback_of;
	const struct sleeper *other = NULL;

	if (!self.points) {
		self = (struct sleeper){ .points = points,
					 .count = count,
					 .id = gettid(),
					 .thread = &vrt_thread,
					 .quiet_since = vrt_now(),
					 .quiet_activity = activity };
		LIST_INSERT_HEAD(&sleepers, &self, node);
		if (in_callback) {
			self.callbacks = in_callback->callbacks.timeline;
			self.site = vck_site_here();
			other = way_back(&self);
		}
		if (!other)
			return;
	} else if ((vrt_thread.serves_callbacks && !in_callback) || !has_stalled()) {
		return;
	}
	report_cycle(points, other);
	vck_note_activity();
	*err = vrt_fail(-EDEADLK, "the wait for %s can never end", points->timeline->name);
}

void vck_stuck_on(const struct vrt_thread *thread, struct vrt_point *point)
{
	struct sleeper *sleeper;

	LIST_FOREACH(sleeper, &sleepers, node) {
		if (sleeper->thread != thread || sleeper->count != 1)
			continue;
		if (sleeper->quiet_activity != activity) {
			sleeper->quiet_activity = activity;
			sleeper->quiet_since = vrt_now();
		}
		if (vrt_now() - sleeper->quiet_since >= STALL_NS)
			*point = *sleeper->points;
	}
}

void vck_wake(void)
{
	if (self.points)
		LIST_REMOVE(&self, node);
	self.points = NULL;
}
