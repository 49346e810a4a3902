// SPDX-License-Identifier: MIT
/*
 * Front ends register from constructors, which run under the dynamic loader's lock. A thread that
 * holds the runtime's lock may be waiting for that one, so this list takes no lock: it only grows.
 */
#include "front_end.h"

#include <fnmatch.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"

static const struct vck_property *_Atomic newest;

const struct vck_property *vck_properties(void)
{
	return newest;
}

static bool is_for(const struct vck_property *property, const char *front_end,
		   enum vaccel_check_property key)
{
	if (property->key != key)
		return false;
	if (!property->front_end || !front_end)
		return property->front_end == front_end;
	return !strcmp(property->front_end, front_end);
}

int vck_property_add(const char *front_end, enum vaccel_check_property key, const char *value)
{
	size_t value_size = strlen(value) + 1, name_size = front_end ? strlen(front_end) + 1 : 0;
	struct vck_property *property;
	char *texts;

	/* A front end that is all headers registers once in each library that includes it. */
	for (const struct vck_property *old = newest; old; old = old->older)
		if (is_for(old, front_end, key) && !strcmp(old->value, value))
			return 0;
	property = malloc(sizeof(*property) + value_size + name_size);
	if (!property)
		return vrt_no_memory();
	texts = (char *)(property + 1);
	*property = (struct vck_property){
		.older = newest,
		.front_end = front_end ? memcpy(texts + value_size, front_end, name_size) : NULL,
		.key = key,
		.value = memcpy(texts, value, value_size),
	};
	while (!atomic_compare_exchange_weak(&newest, &property->older, property))
		;
	return 0;
}

const char *vck_property_of(const char *front_end, enum vaccel_check_property key)
{
	for (const struct vck_property *property = newest; property; property = property->older)
		if (is_for(property, front_end, key))
			return property->value;
	return NULL;
}

const struct vck_property *vck_property_matching(enum vaccel_check_property key, const char *text)
{
	for (const struct vck_property *property = newest; property; property = property->older)
		if (property->key == key && !fnmatch(property->value, text, 0))
			return property;
	return NULL;
}
