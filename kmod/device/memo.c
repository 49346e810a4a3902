// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "memo.h"

/* Only one miss in so many is stored, so that a list with more kinds than memos still gets hits. */
#define MISSES_PER_STORE 7

/* The part of an address that the checks look at. */
#define ALIGNMENT_BITS 63

static u64 mix(u64 hash, u64 value)
{
	return (hash ^ value) * 0x9e3779b97f4a7c15ULL;
}

/* An immediate's address is its value, and an absent operand's must be zero. */
static u64 significant_address(const struct vaccel_tensor *tensor)
{
	if (tensor->flags & VACCEL_TENSOR_IMMEDIATE || tensor->type == VACCEL_TYPE_NONE)
		return tensor->addr;
	return tensor->addr & ALIGNMENT_BITS;
}

/* Of the fields that usually differ. */
static u32 key_of(const struct vdev_work *work)
{
	const struct vaccel_op *op = &work->op;
	u64 hash = mix((unsigned long)work + op->code, op->words[0]);

	for (unsigned int i = 0; i < op->count; i++) {
		const struct vaccel_tensor *tensor = &op->operands[i];
		u64 sum = significant_address(tensor) + ((u64)tensor->type << 48);

		for (unsigned int axis = 0; axis < 4; axis++)
			sum = sum * 31 + (u64)tensor->dims[axis] * 5 + (u64)tensor->strides[axis];
		hash = mix(hash, sum ^ sum >> 32);
	}
	return hash >> 32;
}

static bool is_alike(const struct vaccel_op *a, const struct vaccel_op *b)
{
	const size_t skipped = offsetof(struct vaccel_tensor, type);

	if (memcmp(a, b, VDEV_OP_SIZE(0)))
		return false;
	for (unsigned int i = 0; i < a->count; i++) {
		const struct vaccel_tensor *x = &a->operands[i], *y = &b->operands[i];

		if (memcmp((const u8 *)x + skipped, (const u8 *)y + skipped,
			   sizeof(*x) - skipped) ||
		    significant_address(x) != significant_address(y))
			return false;
	}
	return true;
}

static const struct vdev_memo *find(const struct vdev_memos *memos, const struct vdev_work *work,
				    u32 key)
{
	for (unsigned int i = 0; i < VDEV_MEMOS; i++) {
		const struct vdev_memo *memo = &memos->entries[i];

		if (memos->keys[i] == key && memo->of == work &&
		    is_alike(&memo->work.op, &work->op))
			return memo;
	}
	return NULL;
}

const char *vdev_check_and_plan(struct vdev_memos *memos, struct vdev_work *work,
				unsigned int engines,
				struct vdev_extent extents[VACCEL_MAX_OPERANDS])
{
	const struct vdev_memo *found = NULL;
	const char *why;
	u32 key = 0;

	if (memos && work->op.count <= VACCEL_MAX_OPERANDS) {
		key = key_of(work);
		found = find(memos, work, key);
	}
	if (found) {
		memcpy(work->plan, found->work.plan, sizeof(work->plan));
		memcpy(extents, found->extents, sizeof(found->extents));
		work->tiles = found->work.tiles;
		return NULL;
	}

	why = vdev_op_check(&work->op, extents);
	if (why)
		return why;
	vdev_op_plan(work, engines);
	if (memos && !(memos->misses++ % MISSES_PER_STORE)) {
		u32 victim = memos->misses / MISSES_PER_STORE % VDEV_MEMOS;
		struct vdev_memo *memo = &memos->entries[victim];

		memos->keys[victim] = key;
		memo->of = work;
		memo->work = *work;
		memcpy(memo->extents, extents, work->op.count * sizeof(*extents));
	}
	return NULL;
}
