/* SPDX-License-Identifier: MIT */
/*
 * Time limits. A blocking call sleeps in steps, each until vrt_sleep_deadline(). After each, with
 * no lock held, it asks vrt_keep_waiting() whether it has timed out or been interrupted.
 */
#ifndef VRT_SLEEP_H
#define VRT_SLEEP_H

#include "backend/thread.h"

#define VRT_NEVER INT64_MAX

/* When a timeout ends: VRT_NEVER for a negative one, and 0, long past, for 0. */
int64_t vrt_deadline(int64_t timeout_ns);

/* @deadline, or sooner if this thread has an interrupt check to ask. */
int64_t vrt_sleep_deadline(int64_t deadline);

/* 0, or -ETIMEDOUT or -EINTR with the last error set. */
int vrt_keep_waiting(int64_t deadline);

/* For a layer with a lock of its own: sleep one step on @cond, and then call vrt_keep_waiting(). */
int vrt_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline);

#endif
