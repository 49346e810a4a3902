/* SPDX-License-Identifier: MIT */
/* Findings: each cause once, to standard error and to the log, unless it is suppressed. */
#ifndef VCK_REPORT_H
#define VCK_REPORT_H

#include <jansson.h>
#include <stdint.h>

#include "site.h"

enum vck_kind {
	VCK_RACE,
	VCK_HOST_RACE,
	VCK_FREED_IN_USE,
	VCK_REUSED_IN_USE,
	VCK_USE_AFTER_FREE,
	VCK_OUT_OF_BOUNDS,
	VCK_UNINITIALIZED,
	VCK_DEADLOCK,
	VCK_STALE_ADDRESS,
	VCK_CHANGED_SOURCE,
	VCK_REPLAY_ORDER,
	VCK_OVERWRITTEN_OUTPUT,
	VCK_COLLECTIVE_MISMATCH,
	VCK_COLLECTIVE_CYCLE,
	/* The rest are warnings. */
	VCK_UNRECORDED_EVENT,
	VCK_LEAK,
	VCK_SHARED_STREAM,
	/* Advice, which is no finding; a suppression may name it. */
	VCK_NEEDLESS_WAIT,
	VCK_KINDS,
};

/**
 * struct vck_reported_access - one side of a finding
 * @action: such as "read", "write", "free" or "wait".
 * @what: the operator, or NULL.
 * @stream: its name, or NULL for the host.
 * @site: where the program did it.
 * @begin: the first byte, or 0.
 * @end: one past the last.
 */
struct vck_reported_access {
	const char *action;
	const char *what;
	const char *stream;
	struct vck_site *site;
	uint64_t begin;
	uint64_t end;
};

/**
 * struct vck_memory - an allocation, as a report names it
 * @addr: its first byte.
 * @size: as asked for; 0 if the finding is about none.
 * @kind: "device", "pinned", "registered", "imported" or "inference".
 * @site: where it was made, if that is known.
 */
struct vck_memory {
	uint64_t addr;
	uint64_t size;
	const char *kind;
	struct vck_site *site;
};

/* The action of a store that only a comparison has shown. */
#define VCK_EARLIER_WRITE "earlier write"

#define VCK_MAX_REPORTED 8

/**
 * struct vck_finding - what a report says
 * @kind: of finding.
 * @memory: that it is about.
 * @accesses: in the program's order; they end at the first with no action.
 * @lacks_record: naming the first access's stream to the allocator would mend the reuse.
 * @is_potential: the allocator could have reused the memory but did not, so this is a warning.
 */
struct vck_finding {
	enum vck_kind kind;
	struct vck_memory memory;
	struct vck_reported_access accesses[VCK_MAX_REPORTED];
	bool lacks_record;
	bool is_potential;
};

void vck_report_start(void);

/* The process has joined a communicator, so its findings name its rank. */
void vck_note_rank(int rank, int ranks);

/* Returns false if the finding is suppressed. */
bool vck_report(const struct vck_finding *finding);

/* Forget the causes that were reported, and return how many were errors. */
unsigned int vck_report_reset(void);

/* The name of a kind; a finding's one-line summary; and its advice, to be freed. */
const char *vck_kind_name(enum vck_kind kind);
const char *vck_summary(const struct vck_finding *finding);
char *vck_advice(const struct vck_finding *finding);

/* Add the fields of a place or a site to a JSON object, and return that. */
json_t *vck_with_place(json_t *object, const struct vck_place *place);
json_t *vck_with_site(json_t *object, struct vck_site *site);

/* The lines that a report prints for a site, to be freed. */
char *vck_site_text(struct vck_site *site);

bool vck_is_suppressed(const struct vck_finding *finding);

#endif
