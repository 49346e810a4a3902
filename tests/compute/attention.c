// SPDX-License-Identifier: MIT
/* Attention, against plain loops in double. */
#include "product.h"

#include <harness.h>

#define MOST_KEYS 3000

struct sizes {
	s64 queries, keys, head, columns;
};

/* The score of the query and the key in the last two places of @at. */
static double score(const struct vaccel_op *op, unsigned int rank, const s64 *at)
{
	const struct vaccel_tensor *q = &op->operands[VDEV_QUERIES], *k = &op->operands[VDEV_KEYS];
	const struct vaccel_tensor *mask = &op->operands[VDEV_MASK];
	s64 query[VACCEL_MAX_RANK], key[VACCEL_MAX_RANK];
	double sum = 0, scale;

	if (op->flags & VACCEL_ATTENTION_F_CAUSAL && at[rank - 1] > at[rank - 2])
		return -INFINITY;
	memcpy(&scale, &op->attention.scale, sizeof(scale));
	memcpy(query, at, sizeof(query));
	memcpy(key, at, sizeof(key));
	key[rank - 2] = at[rank - 1];
	for (s64 i = 0; i < q->dims[q->rank - 1]; i++) {
		query[rank - 1] = key[rank - 1] = i;
		sum += scale * value_at(q, rank, query) * value_at(k, rank, key);
	}
	if (mask->type == T(BOOL))
		return value_at(mask, rank, at) ? sum : -INFINITY;
	return mask->type ? sum + value_at(mask, rank, at) : sum;
}

/* A query's weights are found at its first element. */
static struct sum attention_at(const struct vaccel_op *op, const s64 *at)
{
	const struct vaccel_tensor *v = &op->operands[VDEV_VALUES];
	unsigned int rank = op->operands[VDEV_Y].rank;
	s64 keys = v->dims[v->rank - 2], place[VACCEL_MAX_RANK];
	static double weights[MOST_KEYS];
	double sum = 0, total = 0;

	memcpy(place, at, sizeof(place));
	for (s64 key = 0; key < keys && !at[rank - 1]; key++) {
		place[rank - 1] = key;
		weights[key] = exp(score(op, rank, place));
	}
	place[rank - 1] = at[rank - 1];
	for (s64 key = 0; key < keys; key++) {
		place[rank - 2] = key;
		sum += weights[key] * value_at(v, rank, place);
		total += weights[key];
	}
	/* The rounding of a score grows with its size. */
	return total ? (struct sum){ sum / total, 1 + fabs(log(total)) / 2 } : (struct sum){};
}

static struct vaccel_op plain_attention(struct sizes size)
{
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_ATTENTION, VDEV_MATRICES);
	op.operands[VDEV_Y] = operand(T(F32), SHAPE(size.queries, size.columns), DENSE);
	op.operands[VDEV_QUERIES] = operand(T(F32), SHAPE(size.queries, size.head), DENSE);
	op.operands[VDEV_KEYS] = operand(T(F32), SHAPE(size.keys, size.head), DENSE);
	op.operands[VDEV_VALUES] = operand(T(F32), SHAPE(size.keys, size.columns), DENSE);
	return op;
}

static struct vaccel_op any_attention(struct vdev_shape batch, struct sizes size)
{
	u32 type = PICK(T(F32), T(F32), T(F32), T(F16), T(BF16), T(F64));
	struct vdev_shape y = {};
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_ATTENTION, VDEV_MATRICES);
	op.flags = PICK(0, 0, VACCEL_ATTENTION_F_CAUSAL);
	op.attention.scale = vaccel_real(4 / sqrt((double)size.head + 1));
	op.operands[VDEV_QUERIES] = any_batched(type, batch, &y, size.queries, size.head);
	op.operands[VDEV_KEYS] = any_batched(type, batch, &y, size.keys, size.head);
	op.operands[VDEV_VALUES] = any_batched(type, batch, &y, size.keys, size.columns);
	y.dims[y.rank++] = size.queries;
	y.dims[y.rank++] = size.columns;
	op.operands[VDEV_Y] = any_matrix(type, y);
	y.dims[y.rank - 1] = size.keys;
	op.operands[VDEV_MASK] = any_addend(PICK(T(BOOL), type), y);
	return op;
}

TEST(small_attention_of_any_type_and_layout)
{
	for_each_round(300) {
		struct sizes size = { between(0, 20), between(0, 40), PICK(0, 1, 8, 13, 32),
				      PICK(1, 8, 13, 32) };
		struct vaccel_op op = any_attention(SHAPE(PICK(1, 2), PICK(1, 3)), size);

		ASSERT_TRUE(computes(&op, false, attention_at));
	}
}

TEST(attention_over_several_blocks)
{
	static const struct sizes sizes[] = {
		{ 9, 700, 64, 70 }, { 64, 2100, 4, 3 },	   { 3, 40, 4096, 5 },
		{ 7, 150, 8, 530 }, { 130, 130, 100, 17 }, { 1, 1500, 64, 64 },
	};

	for_each_round(4 * ARRAY_SIZE(sizes)) {
		struct vaccel_op op = any_attention((struct vdev_shape){},
						    sizes[round % ARRAY_SIZE(sizes)]);

		ASSERT_TRUE(computes(&op, false, attention_at));
	}
}

TEST(queries_that_see_no_key_give_zeros)
{
	for_each_round(2) {
		struct vdev_shape scores = SHAPE(2, MOST_KEYS);
		struct vaccel_op op =
			plain_attention((struct sizes){ 2, MOST_KEYS, 8, 15 + round });
		struct vaccel_tensor *mask = &op.operands[VDEV_MASK];

		/* The second query sees nothing until its last block. */
		*mask = operand(T(F32), scores, DENSE);
		for_each_place(at, scores)
			rig_set(mask, at, at[0] && at[1] == MOST_KEYS - 1 ? 0 : -INFINITY);
		ASSERT_TRUE(computes(&op, false, attention_at));
	}
}

/* A mask hides the room that is left in a cache, and each query has its own end. */
TEST(few_queries_read_no_keys_past_the_last_that_they_see)
{
	for_each_round(12) {
		s64 queries = 1 + round % 3, used = PICK(1, 37, 1000);
		struct vdev_shape scores = SHAPE(queries, MOST_KEYS);
		struct vaccel_op op =
			plain_attention((struct sizes){ queries, MOST_KEYS, 8, 15 + round % 2 });
		struct vaccel_tensor *mask = &op.operands[VDEV_MASK];
		bool is_boolean = round >= 6;

		*mask = operand(is_boolean ? T(BOOL) : T(F16), scores, DENSE);
		for_each_place(at, scores) {
			bool seen = at[1] < used + 20 * (at[0] % 2);

			rig_set(mask, at, is_boolean ? seen : seen ? 0 : -INFINITY);
		}
		ASSERT_TRUE(computes(&op, false, attention_at));
		rig_set(&op.operands[VDEV_VALUES], (s64[]){ used + 200, 0 }, NAN);
		ASSERT_EQ(0, rig_run(&op));
		EXPECT_FALSE(isnan(rig_get(&op.operands[VDEV_Y], (s64[]){ 0, 0 })));
	}
}

TEST(large_scores_do_not_overflow)
{
	for_each_round(1) {
		struct vaccel_op op = plain_attention((struct sizes){ 7, MOST_KEYS, 8, 8 });

		op.attention.scale = vaccel_real(64);
		ASSERT_TRUE(computes(&op, false, attention_at));
	}
}

TEST(bad_attention_is_refused)
{
	struct vaccel_op sound = plain_attention((struct sizes){ 5, 5, 8, 8 });

	EXPECT_REFUSED(sound, t[1].dims[1] = 7, "differ in size");
	EXPECT_REFUSED(sound, t[3].dims[0] = 4, "differ in number");
	EXPECT_REFUSED(sound, t[2].type = T(I32), "floating-point");
	EXPECT_REFUSED(sound, t[4] = t[1], "mask does not broadcast");
	EXPECT_REFUSED(sound, t[1].dims[1] = t[2].dims[1] = 4097, "4096");
}

TEST_HARNESS_MAIN
