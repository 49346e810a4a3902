// SPDX-License-Identifier: MIT
/*
 * Advice on waits, merged from the entries that lib/observers/advisor/wait_log.c writes. A choice
 * stands only if every process that ran the line has offered it, and none has refuted it.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "check_report.h"
#include "observers/common/support.h"

static void add_first_entry(json_t *line, const json_t *entry)
{
	json_t *choices = json_object_get(line, "choices"), *choice;
	const char *name;
	void *next;

	json_object_set_new(line, "count",
			    json_integer(number_at(line, "count") + number_at(entry, "count")));
	json_object_foreach_safe(choices, next, name, choice)
		if (!json_object_get(json_object_get(entry, "choices"), name))
			json_object_del(choices, name);
}

static void add_once(json_t *list, json_t *value)
{
	const json_t *old;
	size_t i;

	json_array_foreach(list, i, old)
		if (json_equal(old, value))
			return;
	json_array_append(list, value);
}

void advice_add_entry(json_t *lines, json_t *entry)
{
	json_t *line = json_object_get(lines, text_at(entry, "wait"));
	json_t *choices = json_object_get(line, "choices");
	json_t *choice = json_object_get(choices, text_at(entry, "choice"));

	if (!line)
		json_object_set(lines, text_at(entry, "wait"), entry);
	else if (json_object_get(entry, "choices"))
		add_first_entry(line, entry);
	else if (choice)
		add_once(json_object_get(choice, text_at(entry, "list")),
			 json_object_get(entry, "stream"));
	else
		json_object_del(choices, text_at(entry, "refuted"));
}

static void print_streams(FILE *out, const char *heading, const json_t *names)
{
	const json_t *name;
	size_t i;

	json_array_foreach(names, i, name)
		fprintf(out, "%s%s%s", i ? ", " : heading, json_string_value(name),
			i + 1 == json_array_size(names) ? "\n" : "");
}

static json_t *text_of(const json_t *advice, const char *where)
{
	const json_t *waiting = json_object_get(advice, "waiting");
	const json_int_t count = number_at(advice, "count");
	char *text = NULL;
	json_t *json;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		err(EXIT_FAILURE, "cannot write the advice");
	fprintf(out, "vaccel check: advice: %s\n  %lld wait%s%s%s\n%s", text_at(advice, "summary"),
		count, count == 1 ? "" : "s", *text_at(advice, "operator") ? " by " : "",
		text_at(advice, "operator"), where);
	print_streams(out, "  needed by ", waiting);
	if (json_array_size(waiting))
		print_streams(out, "  for the work of ", json_object_get(advice, "awaited"));
	fprintf(out, "  fix: %s\n", text_at(advice, "fix"));
	fclose(out);
	json = vob_json_text(text);
	free(text);
	return json;
}

/* The most frequent first, and then by place. */
static int compare_advice(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;

	if (number_at(a, "count") != number_at(b, "count"))
		return number_at(a, "count") > number_at(b, "count") ? -1 : 1;
	return strverscmp(text_at(a, "file"), text_at(b, "file"))	  ?:
		       (int)(number_at(a, "line") - number_at(b, "line")) ?:
		       strcmp(text_at(a, "text"), text_at(b, "text"));
}

json_t *advice_list(json_t *lines)
{
	json_t **sorted = vob_resize(NULL, json_object_size(lines) + 1, sizeof(json_t *));
	json_t *list = json_array(), *line;
	size_t count = 0;
	const char *key;

	json_object_foreach(lines, key, line) {
		void *weakest = json_object_iter(json_object_get(line, "choices"));
		json_t *advice = json_object_get(line, "about");

		if (!weakest)
			continue;
		json_object_update(advice, json_object_iter_value(weakest));
		json_object_set(advice, "count", json_object_get(line, "count"));
		json_object_set_new(advice, "text", text_of(advice, text_at(line, "where")));
		sorted[count++] = advice;
	}
	qsort(sorted, count, sizeof(json_t *), compare_advice);
	for (size_t i = 0; i < count; i++)
		json_array_append(list, sorted[i]);
	free(sorted);
	return list;
}
