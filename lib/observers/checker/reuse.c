// SPDX-License-Identifier: MIT
/*
 * Memory that is freed under another stream's work, and happens not to be reused.
 *
 * A stream's allocator hands freed memory out again at once. Which block a request gets depends on
 * sizes and on history, so a missing record_stream() may do harm in one run and not in the next.
 * Hence any allocation that the stream makes after the free stands for the freed block: if the
 * stream writes to it before it has waited for the other, a warning says so. A wait at any time
 * before that write makes the program correct.
 */
#include <stdlib.h>

#include "shadow.h"
#include "observers/common/support.h"

/**
 * struct vck_unordered_free - a free that its stream's later work is not known to come after
 * @node: among that stream's.
 * @home: that stream, by a reference.
 * @leftover: the other stream's access, which owns this.
 * @memory: what was freed.
 */
struct vck_unordered_free {
	TAILQ_ENTRY(vck_unordered_free) node;
	struct vck_actor *home;
	struct vck_access *leftover;
	struct vck_memory memory;
};

void vck_note_unordered_free(struct vck_actor *home, struct vck_access *leftover,
			     const struct vck_memory *memory)
{
	struct vck_unordered_free *unordered = vob_zalloc(sizeof(*unordered));

	unordered->home = vrt_get(home);
	unordered->leftover = leftover;
	unordered->memory = *memory;
	TAILQ_INSERT_TAIL(&home->unordered_frees, unordered, node);
	leftover->unordered_free = unordered;
}

void vck_forget_unordered_free(struct vck_access *leftover)
{
	struct vck_unordered_free *unordered = leftover->unordered_free;

	if (!unordered)
		return;
	TAILQ_REMOVE(&unordered->home->unordered_frees, unordered, node);
	vrt_put(unordered->home);
	free(unordered);
	leftover->unordered_free = NULL;
}

static void warn(const struct vck_unordered_free *unordered, const struct vck_access *new)
{
	const struct vck_access *old = unordered->leftover;
	struct vck_finding finding = {
		.kind = VCK_REUSED_IN_USE,
		.memory = unordered->memory,
		.parties = { vck_party_of(old),
			     { .action = "free", .site = old->freed_at },
			     vck_party_of(new) },
		.lacks_record = true,
		.is_potential = true,
	};

	finding.parties[2].action = "write to newer memory";
	finding.parties[2].begin = finding.parties[2].end = 0;
	vck_report(&finding);
}

void vck_check_unordered_frees(const struct vck_allocation *allocation,
			       const struct vck_access *new)
{
	struct vck_unordered_free *unordered = TAILQ_FIRST(&new->actor->unordered_frees), *next;

	if (!unordered || vck_home_of(allocation->block) != new->actor)
		return;
	for (; unordered && unordered->leftover->serial < allocation->serial; unordered = next) {
		struct vck_access *old = unordered->leftover;

		next = TAILQ_NEXT(unordered, node);
		if (!vck_before(old->actor, old->point, new->actor))
			warn(unordered, new);
		vck_forget_unordered_free(old);
	}
}
