/* SPDX-License-Identifier: MIT */
/*
 * What front ends have said of themselves through vaccel_check_register(). A front end is known by
 * its name, and NULL stands for the C interface. The list needs no lock.
 */
#ifndef VCK_FRONT_END_H
#define VCK_FRONT_END_H

#include <vaccel/check.h>

/**
 * struct vck_property - one registration; it never changes, and is never freed
 * @older: the one before it.
 * @front_end: whose it is.
 * @key: what it says.
 * @value: its text.
 */
struct vck_property {
	const struct vck_property *older;
	const char *front_end;
	enum vaccel_check_property key;
	const char *value;
};

/* Returns 0 or -ENOMEM. The texts are copied. */
int vck_property_add(const char *front_end, enum vaccel_check_property key, const char *value);

/* The newest registration, from which all the others can be reached. */
const struct vck_property *vck_properties(void);

/* A front end's newest value for @key, or NULL. */
const char *vck_property_of(const char *front_end, enum vaccel_check_property key);

/* The newest registration for @key whose value, as a shell wildcard, matches @text; or NULL. */
const struct vck_property *vck_property_matching(enum vaccel_check_property key, const char *text);

struct vrt_stream;

/* checker.c, under the lock: whether only one thread at a time may have work on the stream. */
bool vck_allows_one_thread(const struct vrt_stream *stream);

#endif
