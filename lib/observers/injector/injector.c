// SPDX-License-Identifier: MIT
/*
 * The fault injector: an observer that plans faults in an unchanged program.
 *
 * It reads a plan such as VACCEL_INJECT=fail-alloc=3,hang=10,context=2, and gives it to that
 * context when it is created, as vaccel_context_inject() would. The runtime and the device then
 * count allocations and commands, and make the faults. A line in VACCEL_INJECT_LOG tells `vaccel
 * inject` that the context did appear.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "observers/common/log.h"
#include "observers/common/support.h"
#include "runtime/context.h"
#include "runtime/observer.h"

#define PLANNED "{\"planned\":true}\n"

/* The tables below are indexed by fault. VACCEL_FAULT_NONE's entry holds the context's number. */
#define CONTEXT VACCEL_FAULT_NONE

static const char *const words[] = {
	[CONTEXT] = "context",
	[VACCEL_FAULT_ALLOC] = "fail-alloc",
	[VACCEL_FAULT_COMMAND] = "fail-command",
	[VACCEL_FAULT_HANG] = "hang",
	[VACCEL_FAULT_LOST_INTERRUPT] = "lose-interrupt",
	[VACCEL_FAULT_UNPLUG] = "unplug",
	NULL,
};

static uint64_t counts[ARRAY_SIZE(words)] = { [CONTEXT] = 1 };

static void on_context_created(struct vrt_context *context)
{
	const char *path = vob_setting("VACCEL_INJECT_LOG");
	static uint64_t contexts;

	if (++contexts != counts[CONTEXT])
		return;
	for (enum vaccel_fault fault = VACCEL_FAULT_ALLOC; words[fault]; fault++)
		if (counts[fault] && vrt_context_inject(context, fault, counts[fault]))
			vob_fatal("%s", vaccel_last_error());
	if (path) {
		struct vob_log log = vob_log_open(path);

		vob_log_append(&log, PLANNED, strlen(PLANNED));
	}
}

__attribute__((constructor)) static void start_injector(void)
{
	static const struct vrt_observer injector = { .context_created = on_context_created };
	const char *setting = vob_setting("VACCEL_INJECT");
	char *copy, *rest;

	if (!setting)
		return;
	rest = copy = vob_format("%s", setting);
	while (*rest) {
		char *value, *end = NULL;
		int word = getsubopt(&rest, (char *const *)words, &value);

		if (word >= 0 && value && isdigit((unsigned char)*value))
			counts[word] = strtoull(value, &end, 10);
		if (!end || *end || !counts[word])
			vob_fatal("VACCEL_INJECT is \"%s\", which is no list of FAULT=N", setting);
	}
	free(copy);
	vrt_observer_add(&injector);
}
