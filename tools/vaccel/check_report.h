/* SPDX-License-Identifier: MIT */
/* The report of vaccel check, as the JSON object that Documentation/races.rst describes. */
#ifndef VACCEL_TOOL_CHECK_REPORT_H
#define VACCEL_TOOL_CHECK_REPORT_H

#include "launch.h"

/* Gather a finished run's log. @suppressions is the path of that file, or NULL. */
json_t *report_gather(const struct launch *launch, const char *suppressions, bool advises);

/* check_advice.c: merge a log's entry about a wait into the object @lines; and list the advice. */
void advice_add_entry(json_t *lines, json_t *entry);
json_t *advice_list(json_t *lines);

/* sarif.c: the same report in SARIF 2.1.0. */
json_t *report_as_sarif(const json_t *report);

/* A field of an object: 0 or "" if it is missing or null. */
static inline json_int_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

#endif
