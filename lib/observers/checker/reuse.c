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

#include "observers/common/support.h"
#include "shadow.h"

/**
 * struct vck_unordered_free - a free that its stream's later work is not known to come after
 * @node: among that stream's.
 * @pool_stream: that stream, by a reference.
 * @freed_access: the other stream's access, which owns this.
 * @memory: what was freed.
 */
struct vck_unordered_free {
	TAILQ_ENTRY(vck_unordered_free) node;
	struct vck_timeline *pool_stream;
	struct vck_access *freed_access;
	struct vck_memory memory;
};

void vck_note_unordered_free(struct vck_timeline *pool_stream, struct vck_access *freed_access,
			     const struct vck_memory *memory)
{
	struct vck_unordered_free *unordered = vob_zalloc(sizeof(*unordered));

	unordered->pool_stream = vrt_get(pool_stream);
	unordered->freed_access = freed_access;
	unordered->memory = *memory;
	TAILQ_INSERT_TAIL(&pool_stream->unordered_frees, unordered, node);
	freed_access->unordered_free = unordered;
}

void vck_forget_unordered_free(struct vck_access *freed_access)
{
	struct vck_unordered_free *unordered = freed_access->unordered_free;

	if (!unordered)
		return;
	TAILQ_REMOVE(&unordered->pool_stream->unordered_frees, unordered, node);
	vrt_put(unordered->pool_stream);
	free(unordered);
	freed_access->unordered_free = NULL;
}

static void warn(const struct vck_unordered_free *unordered, const struct vck_access *new)
{
	const struct vck_access *old = unordered->freed_access;
	struct vck_finding finding = {
		.kind = VCK_REUSED_IN_USE,
		.memory = unordered->memory,
		.accesses = { vck_describe_access(old),
			      { .action = "free", .site = old->freed_at },
			      vck_describe_access(new) },
		.lacks_record = true,
		.is_potential = true,
	};

	finding.accesses[2].action = "write to newer memory";
	finding.accesses[2].begin = finding.accesses[2].end = 0;
	vck_report(&finding);
}

void vck_check_unordered_frees(const struct vck_allocation *allocation,
			       const struct vck_access *new)
{
	struct vck_unordered_free *unordered = TAILQ_FIRST(&new->timeline->unordered_frees), *next;

	if (!unordered || vck_pool_stream_of(allocation->block) != new->timeline)
		return;
	for (; unordered && unordered->freed_access->serial < allocation->serial;
	     unordered = next) {
		struct vck_access *old = unordered->freed_access;

		next = TAILQ_NEXT(unordered, node);
		if (!vck_before(old->timeline, old->point, new->timeline))
			warn(unordered, new);
		vck_forget_unordered_free(old);
	}
}
