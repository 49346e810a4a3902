// SPDX-License-Identifier: MIT
/* The operations that work along axes or over windows, against plain loops in long double. */
#include "rig.h"

#include <harness.h>

#define R(name) VACCEL_REDUCE_##name

/* The plain way to reduce. */
struct tally {
	u32 fn;
	bool last;
	number value;
	s64 count, place;
};

static bool is_max(u32 fn)
{
	return fn == R(MAX) || fn == R(ARGMAX);
}

static struct tally tally_start(u32 fn, u32 type)
{
	number top = ldexpl(1, 8 * vaccel_type_size(type) - vdev_is_signed(type));
	struct tally tally = { .fn = fn, .value = fn == R(PROD) || fn == R(ALL), .place = -1 };

	if (type == VACCEL_TYPE_BOOL)
		top = 2;
	if (is_max(fn))
		tally.value = vdev_is_float(type) ? -INFINITY : -top * vdev_is_signed(type);
	if (fn == R(MIN) || fn == R(ARGMIN))
		tally.value = vdev_is_float(type) ? INFINITY : top - 1;
	return tally;
}

static void tally_add(struct tally *tally, number x, s64 place)
{
	u32 fn = tally->fn;
	number so_far = tally->value;

	if (is_max(fn) || fn == R(MIN) || fn == R(ARGMIN)) {
		bool tie = x == so_far || (isnan(x) && isnan(so_far));
		bool better = isnan(x) || (is_max(fn) ? x > so_far : x < so_far);

		if (!tally->count || (tie ? tally->last : better)) {
			tally->value = x;
			tally->place = place;
		}
	} else if (fn == R(PROD)) {
		tally->value *= x;
	} else if (fn == R(ANY) || fn == R(ALL)) {
		tally->value = fn == R(ANY) ? so_far != 0 || x != 0 : so_far != 0 && x != 0;
	} else {
		tally->value += fn == R(SUM_ABS) ? fabsl(x) : fn == R(SUM_SQUARES) ? x * x : x;
	}
	tally->count++;
}

static number tally_result(const struct tally *tally, u32 type)
{
	if (tally->fn >= R(ARGMAX))
		return tally->place;
	if (tally->fn != R(MEAN))
		return tally->value;
	if (vdev_is_float(type))
		return tally->value / tally->count;
	return tally->count ? truncl(tally->value / tally->count) : 0;
}

/* For products, values that stay in range; for the rest, now and then a NaN. */
static struct vaccel_tensor input_for(u32 fn, u32 type, struct vdev_shape shape)
{
	struct vaccel_tensor x = rig_any_layout(type, shape);
	bool nans = vdev_is_float(type) && !rig_random(4);
	int twos = type != VACCEL_TYPE_BOOL ? 6 : 0;

	for_each_place(at, shape) {
		if (fn == R(PROD))
			rig_set(&x, at, rig_get(&x, at) < 0 ? -1 : 1 + (twos-- > 0));
		else if (nans && !rig_random(500))
			rig_set(&x, at, NAN);
	}
	return x;
}

static struct vdev_shape only(struct vdev_shape shape, u32 axes)
{
	for (unsigned int axis = 0; axis < shape.rank; axis++)
		shape.dims[axis] = axes & BIT(axis) ? shape.dims[axis] : 1;
	return shape;
}

static s64 *joined(s64 *sum, const s64 *a, const s64 *b)
{
	for (unsigned int axis = 0; axis < VACCEL_MAX_RANK; axis++)
		sum[axis] = a[axis] + b[axis];
	return sum;
}

#define JOIN(a, b) joined((s64[VACCEL_MAX_RANK]){}, a, b)

/* Now and then, lines too long for one slice. */
static struct vdev_shape shape_for(int round)
{
	return round % 25 ? rig_shape(1) : round % 50 ? SHAPE(2, 40001) : SHAPE(3001, 19);
}

TEST(reduce)
{
	for_each_round(275) {
		struct vaccel_op op = { .code = VACCEL_OP_REDUCE, .count = 2 };
		struct vdev_shape shape = shape_for(round), kept, reduced;
		u32 type = rig_type(), fn = round % 11;

		op.reduce.fn = fn;
		op.reduce.axes = rig_random(BIT(shape.rank));
		op.flags = fn >= R(ARGMAX) ? rig_random(2) : 0;
		kept = only(shape, ~op.reduce.axes);
		reduced = only(shape, op.reduce.axes);
		if (fn >= R(ARGMAX) && rig_empty(&reduced))
			continue;
		op.operands[0] = rig_any_layout(fn >= R(ARGMAX) ? VACCEL_TYPE_I32 : type, kept);
		op.operands[1] = input_for(fn, type, shape);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, kept) {
			struct tally tally = tally_start(fn, type);

			tally.last = op.flags;
			for_each_place(in, reduced)
				tally_add(&tally, rig_get(&op.operands[1], JOIN(at, in)),
					  tally.count);
			ASSERT_TRUE(rig_holds(&op.operands[0], at, tally_result(&tally, type), 0))
			TH_LOG("function %u", fn);
		}
	}
}

TEST(long_sums_are_accurate_and_sliced)
{
	for_each_round(2) {
		struct vaccel_op op = { .code = VACCEL_OP_REDUCE, .count = 2, .reduce.axes = 1 };
		struct vaccel_tensor *x = &op.operands[1];
		s64 origin[1] = {}, length = 1 << 24;
		number expected;

		op.operands[0] = rig_tensor(VACCEL_TYPE_F32 + round, SHAPE(1), DENSE);
		*x = rig_tensor(VACCEL_TYPE_F32 + round, SHAPE(1), DENSE);
		rig_set(x, origin, 0.1L);
		expected = rig_get(x, origin) * length;
		ASSERT_EQ(0, vaccel_tensor_broadcast(x, 1, &(int64_t){ length }));
		ASSERT_EQ(0, rig_run(&op));
		EXPECT_TRUE(
			rig_holds(&op.operands[0], origin, expected, round ? 0 : expected * 3e-7));
		EXPECT_GE(rig_slices, length >> 16);
	}
}

TEST(scan)
{
	for_each_round(100) {
		struct vaccel_op op = { .code = VACCEL_OP_SCAN,
					.count = 2,
					.flags = rig_random(2) };
		struct vdev_shape shape = shape_for(round), lines;
		u32 type = rig_type(), axis = rig_random(shape.rank);

		op.along.fn = round % 4;
		op.along.axis = axis;
		op.operands[0] = rig_any_layout(type, shape);
		op.operands[1] = input_for(op.along.fn, type, shape);
		ASSERT_EQ(0, rig_run(&op));
		lines = only(shape, ~BIT(axis));
		for_each_place(at, lines) {
			struct tally tally = tally_start(op.along.fn, type);

			for (; at[axis] < shape.dims[axis]; at[axis]++) {
				number before = tally.value;

				tally_add(&tally, rig_get(&op.operands[1], at), 0);
				ASSERT_TRUE(rig_holds(&op.operands[0], at,
						      op.flags ? before : tally.value, 0));
			}
			at[axis] = 0;
		}
	}
}

static u32 float_type(void)
{
	return rig_random(2) ? VACCEL_TYPE_F32 : VACCEL_TYPE_F16 + rig_random(4);
}

static number precision(u32 type)
{
	return type == VACCEL_TYPE_F64 ? 1e-13 : 2e-6;
}

TEST(softmax)
{
	for_each_round(100) {
		struct vaccel_op op = { .code = VACCEL_OP_SOFTMAX, .count = 2, .flags = round % 2 };
		struct vdev_shape shape = shape_for(round), lines, line;
		u32 type = float_type(), axis = round % 25 ? rig_random(shape.rank) : 1;
		struct vaccel_tensor *x = &op.operands[1];

		op.along.axis = axis;
		op.operands[0] = rig_any_layout(type, shape);
		*x = input_for(R(SUM), type, shape);
		for_each_place(at, shape)
			if (at[axis] < shape.dims[axis] / 2 && round % 3 == 0)
				rig_set(x, at, -INFINITY);
		ASSERT_EQ(0, rig_run(&op));
		lines = only(shape, ~BIT(axis));
		line = only(shape, BIT(axis));
		for_each_place(at, lines) {
			number sum = 0;

			for_each_place(in, line)
				sum += exp(rig_get(x, JOIN(at, in)));
			for_each_place(in, line) {
				number y = exp(rig_get(x, JOIN(at, in))) / sum;

				ASSERT_TRUE(rig_holds(&op.operands[0], JOIN(at, in),
						      op.flags ? logl(y) : y,
						      precision(type) * (op.flags ? 1 : y)));
			}
		}
	}
}

TEST(norm)
{
	for_each_round(100) {
		struct vaccel_op op = { .code = VACCEL_OP_NORM,
					.count = 6,
					.flags = rig_random(2) };
		struct vdev_shape shape = shape_for(round), lines, line;
		struct vaccel_tensor *t = op.operands;
		u32 type = float_type();

		op.norm.axis = rig_random(shape.rank);
		op.norm.epsilon = vaccel_real(0.125);
		lines = only(shape, BIT(op.norm.axis) - 1);
		line = only(shape, ~0U << op.norm.axis);
		for (int i = 0; i < 6; i++)
			if (i < 2 || rig_random(3))
				t[i] = rig_any_layout(type, i < 2 ? shape :
							    i < 4 ? only(shape, rig_random(256)) :
								    lines);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, lines) {
			struct tally mean = { .fn = R(MEAN) }, variance = mean;
			number centre, rstd, slack = 20 * precision(type);

			for_each_place(in, line)
				tally_add(&mean, rig_get(&t[1], JOIN(at, in)), 0);
			centre = op.flags ? 0 : tally_result(&mean, type);
			for_each_place(in, line) {
				number distance = rig_get(&t[1], JOIN(at, in)) - centre;

				tally_add(&variance, distance * distance, 0);
			}
			rstd = 1 / sqrtl(tally_result(&variance, type) + 0.125);
			ASSERT_TRUE(!t[4].type || rig_holds(&t[4], at, centre, slack));
			ASSERT_TRUE(!t[5].type || rig_holds(&t[5], at, rstd, slack));
			for_each_place(in, line) {
				s64 *place = JOIN(at, in);
				number y = (rig_get(&t[1], place) - centre) * rstd;

				y *= t[2].type ? rig_get(&t[2], place) : 1;
				y += t[3].type ? rig_get(&t[3], place) : 0;
				ASSERT_TRUE(rig_holds(&t[0], place, y, slack));
			}
		}
	}
}

struct ranked {
	number value;
	s64 index;
};

static int compare_ranked(const void *left, const void *right, void *descending)
{
	const struct ranked *a = left, *b = right;
	number x = isnan(a->value) ? INFINITY : a->value, y = isnan(b->value) ? INFINITY : b->value;

	if (x == y)
		return a->index < b->index ? -1 : 1;
	return (x < y) == !*(u32 *)descending ? -1 : 1;
}

TEST(sort)
{
	static struct ranked line[1 << 16];

	for_each_round(75) {
		struct vaccel_op op = { .code = VACCEL_OP_SORT,
					.count = 3,
					.flags = rig_random(2) };
		struct vdev_shape shape = shape_for(round), kept = shape, lines;
		u32 type = rig_type(), axis = round % 25 ? rig_random(shape.rank) : 1;
		struct vaccel_tensor *t = op.operands;

		op.along.axis = axis;
		if (rig_random(2))
			kept.dims[axis] = rig_random(shape.dims[axis] + 1);
		if (round % 3 != 0)
			t[0] = rig_any_layout(type, kept);
		if (round % 3 != 1)
			t[2] = rig_any_layout(VACCEL_TYPE_U32 + rig_random(4), kept);
		t[1] = input_for(R(SUM), type, shape);
		ASSERT_EQ(0, rig_run(&op));
		lines = only(shape, ~BIT(axis));
		for_each_place(at, lines) {
			for (at[axis] = 0; at[axis] < shape.dims[axis]; at[axis]++)
				line[at[axis]] = (struct ranked){ rig_get(&t[1], at), at[axis] };
			qsort_r(line, shape.dims[axis], sizeof(*line), compare_ranked, &op.flags);
			for (at[axis] = 0; at[axis] < kept.dims[axis]; at[axis]++) {
				ASSERT_TRUE(!t[0].type ||
					    rig_holds(&t[0], at, line[at[axis]].value, 0));
				ASSERT_TRUE(!t[2].type ||
					    rig_holds(&t[2], at, line[at[axis]].index, 0));
			}
			at[axis] = 0;
		}
	}
}

/* Indices below @limit, some counted from the end, that broadcast to @shape. */
static struct vaccel_tensor indices_for(struct vdev_shape shape, u32 axis, s64 limit)
{
	struct vdev_shape own = only(shape, rig_random(256) | BIT(axis));
	struct vaccel_tensor index =
		rig_any_layout(rig_random(2) ? VACCEL_TYPE_I64 : VACCEL_TYPE_I16, own);

	for_each_place(at, own)
		rig_set(&index, at, rig_random(2 * limit) - limit);
	return index;
}

static s64 *indexed(s64 *place, const struct vaccel_op *op, const s64 *at, s64 limit)
{
	memcpy(place, at, VACCEL_MAX_RANK * sizeof(*at));
	place[op->along.axis] = ((s64)rig_get(&op->operands[2], at) + limit) % limit;
	return place;
}

TEST(gather)
{
	for_each_round(120) {
		struct vaccel_op op = { .code = VACCEL_OP_GATHER, .count = 3 };
		struct vdev_shape shape = rig_shape(1), table = only(shape, ~BIT(rig_random(8)));
		u32 type = rig_type(), axis = rig_random(shape.rank);
		s64 place[VACCEL_MAX_RANK], limit = 1 + rig_random(9);

		op.along.axis = axis;
		table.dims[axis] = limit;
		op.operands[0] = rig_any_layout(rig_random(3) ? type : VACCEL_TYPE_F32, shape);
		op.operands[1] = rig_any_layout(type, table);
		op.operands[2] = indices_for(shape, axis, limit);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape)
			ASSERT_TRUE(rig_holds(
				&op.operands[0], at,
				rig_get(&op.operands[1], indexed(place, &op, at, limit)), 0));
	}
}

TEST(scatter)
{
	for_each_round(125) {
		struct vaccel_op op = { .code = VACCEL_OP_SCATTER, .count = 3 };
		struct vdev_shape shape = shape_for(round), table = shape;
		u32 type = VACCEL_TYPE_F32 + rig_random(2), axis = rig_random(shape.rank);
		s64 place[VACCEL_MAX_RANK], limit = 1 + rig_random(9);
		struct vaccel_tensor expected, *t = op.operands;

		op.flags = rig_random(4) ? VACCEL_INDEX_F_COMBINE : 0;
		op.along.fn = op.flags ? rig_random(4) : 0;
		op.along.axis = axis;
		table.dims[rig_random(shape.rank)]++;
		table.dims[axis] = limit;
		type = rig_random(4) ? type : VACCEL_TYPE_I32;
		t[0] = rig_any_layout(type, table);
		t[1] = input_for(op.along.fn, type, shape);
		t[2] = indices_for(shape, axis, limit);
		expected = rig_tensor(VACCEL_TYPE_F64, table, DENSE);
		for_each_place(at, table)
			rig_set(&expected, at, rig_get(&t[0], at));
		for_each_place(at, shape) {
			struct tally tally = { .fn = op.along.fn, .count = 1 };

			indexed(place, &op, at, limit);
			tally.value = op.flags ? rig_get(&expected, place) : 0;
			tally_add(&tally, rig_get(&t[1], at), 0);
			rig_set(&expected, place, tally.value);
		}
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, table)
			ASSERT_TRUE(rig_holds(&t[0], at, rig_get(&expected, at), 0));
	}
}

TEST(an_index_out_of_range_faults)
{
	static const struct {
		u32 type, flags;
		s64 index;
	} cases[] = {
		{ VACCEL_TYPE_I64, 0, 4 },
		{ VACCEL_TYPE_I64, 0, -5 },
		{ VACCEL_TYPE_I64, 0, S64_MIN },
		{ VACCEL_TYPE_U64, 0, -1 },
		{ VACCEL_TYPE_I32, VACCEL_INDEX_F_NO_WRAP, -1 },
	};

	for_each_round(2 * ARRAY_SIZE(cases)) {
		struct vaccel_op op = { .code = VACCEL_OP_GATHER + round % 2, .count = 3 };

		op.flags = cases[round / 2].flags;
		op.operands[0] = rig_tensor(VACCEL_TYPE_F32, SHAPE(4, 8), DENSE);
		op.operands[1] = rig_tensor(VACCEL_TYPE_F32, SHAPE(4, 8), DENSE);
		op.operands[2] = vaccel_scalar_int(cases[round / 2].type, cases[round / 2].index);
		EXPECT_EQ(-ERANGE, rig_run(&op));
	}
}

/* Returns the input's shape, and sets the output's as PyTorch documents it. */
static struct vdev_shape random_pool(struct vaccel_op *op, bool huge, struct vdev_shape *out)
{
	struct vdev_shape shape = { 3 + rig_random(3), { 1 + rig_random(2), 1 + rig_random(3) } };
	struct vaccel_window *window = &op->pool.window;

	if (huge || rig_random(2))
		shape.dims[1] = shape.rank == 3 && !huge ? 300 : 19;
	*out = shape;
	for (unsigned int i = 0; i < shape.rank - 2; i++) {
		s64 extra = shape.rank == 3 && shape.dims[1] < 4 ? 700 : shape.rank == 5 ? 3 : 14;
		s64 width, room;

		op->pool.kernel[i] = huge && !i ? 400 : 1 + rig_random(3);
		window->stride[i] = 1 + rig_random(3);
		window->dilation[i] = 1 + !rig_random(4);
		window->pad_begin[i] = rig_random(3);
		window->pad_end[i] = rig_random(2);
		width = (op->pool.kernel[i] - 1) * window->dilation[i] + 1;
		shape.dims[2 + i] = width + rig_random(huge ? 1 : extra);
		room = shape.dims[2 + i] + window->pad_begin[i] + window->pad_end[i] - width;
		out->dims[2 + i] = room / window->stride[i] + 1;
		if (op->flags & VACCEL_POOL_F_CEIL) {
			s64 steps = DIV_ROUND_UP(room, window->stride[i]);

			out->dims[2 + i] = steps + (steps * window->stride[i] <
						    shape.dims[2 + i] + window->pad_begin[i]);
		}
	}
	return shape;
}

static struct tally pool_window(const struct vaccel_op *op, const s64 *at)
{
	const struct vaccel_tensor *x = &op->operands[1];
	const struct vaccel_window *window = &op->pool.window;
	struct tally tally = tally_start(op->pool.fn, x->type);
	struct vdev_shape kernel = {
		x->rank - 2, { op->pool.kernel[0], op->pool.kernel[1], op->pool.kernel[2] }
	};

	for_each_place(tap, kernel) {
		s64 in[VACCEL_MAX_RANK] = { at[0], at[1] }, place = 0;
		bool inside = true, padded = true;

		for (unsigned int i = 0; i < kernel.rank; i++) {
			s64 size = x->dims[2 + i];

			in[2 + i] = at[2 + i] * window->stride[i] + tap[i] * window->dilation[i] -
				    window->pad_begin[i];
			inside &= in[2 + i] >= 0 && in[2 + i] < size;
			padded &= in[2 + i] < size + window->pad_end[i];
			place = place * size + in[2 + i];
		}
		tally.last = inside && isnan(rig_get(x, in));
		if (inside)
			tally_add(&tally, rig_get(x, in), place);
		else if (padded && op->pool.fn == R(MEAN) && (op->flags & VACCEL_POOL_F_COUNT_PAD))
			tally.count++;
	}
	return tally;
}

TEST(pool)
{
	for_each_round(200) {
		struct vaccel_op op = { .code = VACCEL_OP_POOL,
					.count = 3,
					.flags = rig_random(4) };
		struct vdev_shape out, shape = random_pool(&op, round % 25 == 0, &out);
		u32 type = rig_random(2) ? VACCEL_TYPE_F32 : rig_type();

		op.pool.fn = round % 2 ? R(MAX) : R(MEAN);
		op.operands[0] = rig_any_layout(type, out);
		op.operands[1] = input_for(R(SUM), type, shape);
		if (round % 6 == 1)
			op.operands[2] = rig_any_layout(VACCEL_TYPE_I64, out);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, out) {
			struct tally tally = pool_window(&op, at);

			ASSERT_TRUE(rig_holds(&op.operands[0], at, tally_result(&tally, type), 0));
			ASSERT_TRUE(round % 6 != 1 ||
				    rig_holds(&op.operands[2], at, tally.place, 0));
		}
	}
}

TEST_HARNESS_MAIN
