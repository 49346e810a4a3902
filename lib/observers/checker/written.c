// SPDX-License-Identifier: MIT
/* A bit for each byte, but only while an allocation is partly written. */
#include <stdlib.h>

#include "observers/common/support.h"
#include "shadow.h"

/* The bits of a word that stand for bytes from @begin up to @end. */
static uint64_t mask_in(uint64_t word, uint64_t begin, uint64_t end)
{
	uint64_t from = word == begin / 64 ? UINT64_MAX << begin % 64 : UINT64_MAX;

	return word == end / 64 ? from & (BIT_ULL(end % 64) - 1) : from;
}

static void set_bits(struct vck_written *written, uint64_t begin, uint64_t end)
{
	for (uint64_t word = begin / 64; word * 64 < end; word++) {
		uint64_t fresh = mask_in(word, begin, end) & ~written->bits[word];

		written->bits[word] |= fresh;
		written->left -= fresh == UINT64_MAX ? 64 : hweight64(fresh);
	}
}

void vck_mark_written(struct vck_written *written, const struct vck_memory *memory,
		      const struct vck_shape *shape)
{
	struct vck_runs runs = { 0 };

	if (shape->run == memory->size)
		written->left = 0;
	if (written->left && !written->bits)
		written->bits = vob_zalloc(DIV_ROUND_UP(memory->size, 64) * sizeof(uint64_t));
	while (written->left && vck_next_run(shape, &runs))
		set_bits(written, runs.addr - memory->addr, runs.addr - memory->addr + shape->run);
	if (!written->left) {
		free(written->bits);
		written->bits = NULL;
	}
}

uint64_t vck_find_unwritten(const struct vck_written *written, const struct vck_memory *memory,
			    const struct vck_shape *shape)
{
	struct vck_runs runs = { 0 };

	if (!written->bits)
		return written->left ? shape->begin : 0;
	while (vck_next_run(shape, &runs)) {
		uint64_t begin = runs.addr - memory->addr, end = begin + shape->run;

		for (uint64_t word = begin / 64; word * 64 < end; word++) {
			uint64_t missing = mask_in(word, begin, end) & ~written->bits[word];

			if (missing)
				return memory->addr + word * 64 + __ffs64(missing);
		}
	}
	return 0;
}
