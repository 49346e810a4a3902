/* SPDX-License-Identifier: MIT */
/* What the checker tells `vaccel check` and a test runner: findings, and how much work it saw. */
#ifndef VCK_CHECK_LOG_H
#define VCK_CHECK_LOG_H

#include <jansson.h>

struct vrt_command;
struct vrt_context;
struct vrt_stream;

/* Read the settings again: a test runner may name a log of its own while the program runs. */
void vck_find_logs(void);

/* One line in each log, or in that of `vaccel check` alone. Both take the reference to @entry. */
void vck_log_entry(json_t *entry);
void vck_log_run_entry(json_t *entry);

/*
 * The same with a last field, "count", that starts at 0. Returns what vck_log_increment() takes to
 * add one to it; or NULL if `vaccel check` has no log here.
 */
char *vck_log_counter(json_t *entry);
void vck_log_increment(char *end);

/* This process uses a device; it queues a command. */
void vck_count_process(struct vrt_context *context);
void vck_count_command(const struct vrt_stream *stream, const struct vrt_command *command);

#endif
