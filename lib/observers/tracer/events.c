// SPDX-License-Identifier: MIT
#include "events.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "observers/common/log.h"
#include "observers/common/support.h"

#define FLUSH_BYTES 65536
/* Linux gives no process or thread an id with more bits. */
#define PID_BITS 22
/* With a process id above them, an arrow's number is still exact as a double. */
#define ARROW_BITS (53 - PID_BITS)

#define NAMING "{\"ph\":\"M\""

/* The format counts in microseconds. */
#define TIME "%" PRIu64 ".%03" PRIu64
#define TIME_OF(ns) (ns) / 1000, (ns) % 1000

/* Guards the rest. The buffer holds whole lines only. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct vob_log event_log;
static char *buffer;
static size_t used, room;
static pid_t process;
/* The process's own timeline, or NULL. It is flushed with the buffer, so a child inherits no text. */
static FILE *_Atomic timeline;
static bool timeline_has_events;
static int timeline_error;
/* The events so far that name a track, with which each such timeline begins. */
static char *names;
static size_t names_size;

static __thread pid_t thread;

static void add_to_timeline(const char *lines, size_t size)
{
	for (const char *line = lines, *end; line < lines + size; line = end + 1) {
		end = rawmemchr(line, '\n');
		fprintf(timeline, "%s\n%.*s", timeline_has_events ? "," : "", (int)(end - line),
			line);
		timeline_has_events = true;
	}
	if (fflush(timeline) || ferror(timeline))
		timeline_error = timeline_error ?: -errno;
}

static void flush_locked(void)
{
	if (used && event_log.path)
		vob_log_append(&event_log, buffer, used);
	if (used && timeline)
		add_to_timeline(buffer, used);
	used = 0;
}

void vtr_events_flush(void)
{
	pthread_mutex_lock(&lock);
	flush_locked();
	pthread_mutex_unlock(&lock);
}

__attribute__((format(printf, 1, 2))) static void emit(const char *format, ...)
{
	va_list args;
	size_t length;

	pthread_mutex_lock(&lock);
	for (;;) {
		va_start(args, format);
		length = vsnprintf(buffer + used, room - used, format, args);
		va_end(args);
		if (length < room - used)
			break;
		flush_locked();
		if (length >= room) {
			room = length + 1;
			buffer = vob_resize(buffer, room, 1);
		}
	}
	if (!strncmp(buffer + used, NAMING, strlen(NAMING))) {
		names = vob_resize(names, names_size + length, 1);
		memcpy(names + names_size, buffer + used, length);
		names_size += length;
	}
	used += length;
	pthread_mutex_unlock(&lock);
}

char *vtr_quote(const char *text)
{
	json_t *string = vob_json_text(text);
	char *quoted = json_dumps(string, JSON_ENCODE_ANY);

	json_decref(string);
	if (!quoted)
		vob_fatal("out of host memory");
	return quoted;
}

static void emit_name(const char *what, int track, const char *name)
{
	char *quoted = vtr_quote(name);

	emit("{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"%s\",\"args\":{\"name\":%s}}\n",
	     process, track, what, quoted);
	free(quoted);
}

static void name_track(int track, const char *name, int rank)
{
	if (!__atomic_exchange_n(&process, getpid(), __ATOMIC_RELAXED))
		emit_name("process_name", getpid(), program_invocation_short_name);
	emit_name("thread_name", track, name);
	emit("{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_sort_index\","
	     "\"args\":{\"sort_index\":%d}}\n",
	     process, track, rank);
}

void vtr_name_rank(int rank, int ranks)
{
	static int most;
	char *name;

	if (ranks <= most)
		return;
	most = ranks;
	/* A process's first track names it, and this name must come after that. */
	vtr_thread_track();
	name = vob_format("%s, rank %d", program_invocation_short_name, rank);
	emit_name("process_name", process, name);
	free(name);
}

int vtr_new_track(const char *name, int rank)
{
	static int last = 1 << PID_BITS;
	int track = __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);

	name_track(track, name, rank);
	return track;
}

int vtr_thread_track(void)
{
	char name[32] = "host: ";

	if (!thread) {
		thread = gettid();
		pthread_getname_np(pthread_self(), name + strlen(name),
				   sizeof(name) - strlen(name));
		name_track(thread, name, 0);
	}
	return thread;
}

void vtr_emit_slice(int track, const char *category, const char *name, uint64_t start, uint64_t end,
		    const char *args)
{
	emit("{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"cat\":\"%s\",\"name\":%s,\"ts\":" TIME
	     ",\"dur\":" TIME ",\"args\":{%s}}\n",
	     process, track, category, name, TIME_OF(start), TIME_OF(end - start), args);
}

uint64_t vtr_new_arrow(void)
{
	static uint64_t count;

	return (uint64_t)process << ARROW_BITS |
	       __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED) % (1ULL << ARROW_BITS);
}

static void emit_arrow(char phase, int track, uint64_t arrow, uint64_t time)
{
	emit("{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"cat\":\"wait\",\"name\":\"wait\",\"id\":%" PRIu64
	     ",\"ts\":" TIME "}\n",
	     phase, process, track, arrow, TIME_OF(time));
}

void vtr_emit_arrow_tail(int track, uint64_t arrow, uint64_t time)
{
	emit_arrow('s', track, arrow, time);
}

void vtr_emit_arrow_head(int track, uint64_t arrow, uint64_t time)
{
	emit_arrow('f', track, arrow, time);
}

void vtr_emit_annotation(enum vtr_annotation phase, const char *name, uint64_t time, uint64_t range)
{
	int track = vtr_thread_track();
	char id[48] = "";

	if (range)
		snprintf(id, sizeof(id), ",\"id2\":{\"local\":\"%#" PRIx64 "\"}", range);
	emit("{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"cat\":\"range\",\"name\":%s,\"ts\":" TIME
	     "%s}\n",
	     phase, process, track, name, TIME_OF(time), id);
}

/* What is in the buffer is the parent's to write. */
static void start_child(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	used = names_size = 0;
	timeline = NULL;
	process = thread = 0;
}

bool vtr_events_on(void)
{
	return event_log.path || timeline;
}

static void make_buffer(void)
{
	if (buffer)
		return;
	room = FLUSH_BYTES;
	buffer = vob_zalloc(room);
	pthread_atfork(NULL, NULL, start_child);
}

void vtr_events_start(const char *path)
{
	event_log = vob_log_open(vob_intern(path));
	make_buffer();
}

int vtr_timeline_open(const char *path)
{
	int err = -EBUSY;

	pthread_mutex_lock(&lock);
	if (!timeline) {
		make_buffer();
		flush_locked();
		timeline = fopen(path, "we");
		err = timeline ? 0 : -errno;
	}
	if (!err) {
		timeline_has_events = false;
		timeline_error = 0;
		fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", timeline);
		add_to_timeline(names ?: "", names_size);
	}
	pthread_mutex_unlock(&lock);
	return err;
}

int vtr_timeline_close(void)
{
	int err = -EINVAL;

	pthread_mutex_lock(&lock);
	if (timeline) {
		flush_locked();
		fputs("\n]}\n", timeline);
		err = fclose(timeline) ? -errno : timeline_error;
		timeline = NULL;
	}
	pthread_mutex_unlock(&lock);
	return err;
}
