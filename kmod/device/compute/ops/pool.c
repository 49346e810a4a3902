// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * POOL, as if there were always three spatial axes. The work is a sequence of units, each a strip
 * of channels at one output position, or with POOL_ROWS a strip of one channel's output row.
 */
#include "../fold.h"
#include "../table.h"
#include "../view.h"

enum {
	POOL_Y,
	POOL_X,
	POOL_INDICES,
	POOL_OPERANDS
};

enum pool_method {
	POOL_CELLS, /* any type, layout and window */
	POOL_CHANNELS, /* floats with the channels side by side */
	POOL_ROWS, /* floats with the last axis contiguous */
};

#define POOL_LAST (VACCEL_MAX_SPATIAL - 1)
/* The most elements of a window that the vector methods take. */
#define POOL_SMALL 256
/* And the most for which a unit's input fits in a buffer. */
#define POOL_BUFFERED 49

struct pool_axis {
	s64 in, out, kernel, stride, dilation, before, after;
};

/* In bytes. */
struct pool_strides {
	s64 batch, channel, spatial[VACCEL_MAX_SPATIAL];
};

/**
 * struct pool_plan - how to run one
 * @axes: the spatial ones.
 * @strides: of each operand.
 * @fold: for POOL_CELLS.
 * @method: see &enum pool_method.
 * @channels: how many.
 * @strip: channels or outputs in a unit.
 * @strips: units that it takes to cover the channels, or the row.
 * @units: in all.
 * @per_tile: units.
 * @span: elements of a window in a slice. A larger window's unit is a tile by itself.
 */
struct pool_plan {
	struct pool_axis axes[VACCEL_MAX_SPATIAL];
	struct pool_strides strides[POOL_OPERANDS];
	struct vdev_fold fold;
	enum pool_method method;
	u64 channels, strip, strips, units, per_tile, span;
};

VDEV_DECLARE_SLICES(vdev_pool_slice);

#ifndef VEC_LANES

static const char *pool_axis(const struct vaccel_op *op, unsigned int i, struct pool_axis *axis)
{
	const struct vaccel_window *window = &op->pool.window;
	s64 room;

	*axis = (struct pool_axis){
		.in = op->operands[POOL_X].dims[2 + i],
		.kernel = op->pool.kernel[i],
		.stride = window->stride[i],
		.dilation = window->dilation[i],
		.before = window->pad_begin[i],
		.after = window->pad_end[i],
	};
	if (!axis->kernel || !axis->stride || !axis->dilation)
		return "a kernel size, stride or dilation is 0";
	if ((u64)axis->kernel * axis->dilation > VDEV_MAX_SIZE)
		return "the window is too large";
	room = axis->in + axis->before + axis->after - (axis->kernel - 1) * axis->dilation - 1;
	if (op->flags & VACCEL_POOL_F_CEIL)
		room += axis->stride - 1;
	if (room < 0)
		return "the window is larger than the padded input";
	axis->out = room / axis->stride + 1;
	if ((op->flags & VACCEL_POOL_F_CEIL) &&
	    (axis->out - 1) * axis->stride >= axis->in + axis->before)
		axis->out--;
	return NULL;
}

static const char *pool_shape(const struct vaccel_op *op, struct vdev_shape *shape)
{
	vdev_shape_of(&op->operands[POOL_X], shape);
	if (shape->rank < 3 || shape->rank > 2 + VACCEL_MAX_SPATIAL)
		return "the input must have batch, channel and 1 to 3 spatial axes";
	for (unsigned int i = 0; i < shape->rank - 2; i++) {
		struct pool_axis axis;
		const char *error = pool_axis(op, i, &axis);

		if (error)
			return error;
		shape->dims[2 + i] = axis.out;
	}
	return NULL;
}

static const char *check_pool(const struct vaccel_op *op)
{
	const struct vaccel_tensor *x = &op->operands[POOL_X];
	const struct vaccel_window *window = &op->pool.window;
	struct vdev_shape shape;
	s64 taps = 1, places = 1;

	if (op->pool.fn != VACCEL_REDUCE_MAX && op->pool.fn != VACCEL_REDUCE_MEAN)
		return "pooling takes a maximum or a mean";
	for (int i = 0; i < x->rank - 2; i++) {
		if (check_mul_overflow(taps, (s64)op->pool.kernel[i], &taps) ||
		    taps > VDEV_MAX_SIZE)
			return "the window is too large";
		places *= x->dims[2 + i];
	}
	for (int i = x->rank - 2; i < VACCEL_MAX_SPATIAL; i++)
		if (op->pool.kernel[i] > 1 || window->stride[i] > 1 || window->dilation[i] > 1 ||
		    window->pad_begin[i] || window->pad_end[i])
			return "the window has more axes than the input";
	if (!vdev_has(op, POOL_INDICES))
		return NULL;
	vdev_shape_of(&op->operands[POOL_Y], &shape);
	if (op->pool.fn != VACCEL_REDUCE_MAX ||
	    !vdev_has_shape(&op->operands[POOL_INDICES], &shape))
		return "indices go with a maximum, and have the output's shape";
	return vdev_check_indices(&op->operands[POOL_INDICES], places);
}

static s64 byte_stride(const struct vaccel_tensor *tensor, int axis)
{
	if (tensor->dims[axis] == 1 || !vdev_elements(tensor))
		return 0;
	return tensor->strides[axis] * vdev_size_of(tensor->type);
}

static void plan_geometry(struct pool_plan *plan, const struct vaccel_op *op)
{
	int missing = 2 + VACCEL_MAX_SPATIAL - op->operands[POOL_X].rank;

	memset(plan, 0, sizeof(*plan));
	for (int i = 0; i < VACCEL_MAX_SPATIAL; i++) {
		plan->axes[i] = (struct pool_axis){ 1, 1, 1, 1, 1, 0, 0 };
		if (i >= missing)
			pool_axis(op, i - missing, &plan->axes[i]);
	}
	for (unsigned int operand = 0; operand < POOL_OPERANDS; operand++) {
		const struct vaccel_tensor *tensor = &op->operands[operand];

		if (!vdev_has(op, operand))
			continue;
		plan->strides[operand].batch = byte_stride(tensor, 0);
		plan->strides[operand].channel = byte_stride(tensor, 1);
		for (int i = missing; i < VACCEL_MAX_SPATIAL; i++)
			plan->strides[operand].spatial[i] = byte_stride(tensor, 2 + i - missing);
	}
	plan->channels = op->operands[POOL_X].dims[1];
}

static enum pool_method choose_method(const struct pool_plan *plan, const struct vaccel_op *op,
				      u64 taps)
{
	const struct pool_strides *x = &plan->strides[POOL_X];
	const struct pool_axis *last = &plan->axes[POOL_LAST];
	u32 type = op->operands[POOL_X].type, size = vdev_size_of(type);

	if (!vdev_is_float(type) || vdev_domain(op) != VACCEL_TYPE_F32 ||
	    taps > (type == VACCEL_TYPE_F32 ? POOL_SMALL : POOL_BUFFERED))
		return POOL_CELLS;
	if (x->channel == size && plan->channels >= 16)
		return POOL_CHANNELS;
	if (x->spatial[POOL_LAST] == size && last->stride <= 16 && last->dilation <= 16)
		return POOL_ROWS;
	return POOL_CELLS;
}

static void plan_pool(struct vdev_work *work, unsigned int engines)
{
	struct pool_plan *plan = VDEV_AS(struct pool_plan, work->plan);
	const struct vaccel_op *op = &work->op;
	const struct pool_axis *last = &plan->axes[POOL_LAST];
	u64 outputs = vdev_elements(&op->operands[POOL_Y]), taps, covered, tap_cost;

	if (!outputs)
		return;
	plan_geometry(plan, op);
	taps = plan->axes[0].kernel * plan->axes[1].kernel * last->kernel;
	plan->fold = vdev_fold_for(op, op->pool.fn);
	plan->fold.last_nan = vdev_is_float(plan->fold.type);
	plan->method = choose_method(plan, op, taps);
	covered = plan->method == POOL_ROWS ? (u64)last->out : plan->channels;
	if (plan->method == POOL_CELLS) {
		plan->strip = min_t(u64, covered, VDEV_MAX_GROUP);
		tap_cost = plan->strip * (VDEV_FOLD_COST + 48) + 100;
	} else if (plan->method == POOL_CHANNELS) {
		plan->strip = min_t(u64, covered, 256);
		tap_cost = plan->strip + 16;
	} else {
		plan->strip = min_t(u64, covered, 256 / last->stride);
		tap_cost = plan->strip * last->stride + 4 * last->dilation + 40;
	}
	if (plan->method != POOL_CELLS && vdev_has(op, POOL_INDICES))
		tap_cost += 6 * plan->strip;
	if (plan->method != POOL_CELLS && plan->fold.type != VACCEL_TYPE_F32)
		tap_cost *= 3;
	plan->strips = DIV_ROUND_UP(covered, plan->strip);
	plan->units = outputs / covered * plan->strips;
	plan->span = plan->method == POOL_CELLS ? VDEV_SLICE_COST / tap_cost : taps;
	plan->per_tile = taps <= plan->span ? VDEV_SLICE_COST / ((taps + 3) * tap_cost + 300) : 0;
	plan->per_tile = plan->per_tile ?: 1;
	work->tiles = DIV_ROUND_UP(plan->units, plan->per_tile);
}

const struct vdev_operation vdev_pool = {
	.name = "pool",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_WRITE | VDEV_OPTIONAL },
	.flags = VACCEL_POOL_F_CEIL | VACCEL_POOL_F_COUNT_PAD,
	.parameters = VDEV_PARAMETERS(pool),
	.shape = pool_shape,
	.check = check_pool,
	.plan = plan_pool,
	.slice = VDEV_SLICES(vdev_pool_slice),
};

#else

/* Along one axis: a window's first element in the input, how many are, and how many count. */
struct pool_reach {
	s64 first, count, divisor;
};

/* A unit: its first output, how many it has, and that output's window. */
struct pool_unit {
	s64 batch, channel, out[VACCEL_MAX_SPATIAL];
	size_t count;
	struct pool_reach reach[VACCEL_MAX_SPATIAL];
};

/* How many elements of the window at @start lie below @limit. */
static s64 taps_below(const struct pool_axis *axis, s64 start, s64 limit)
{
	if (limit <= start)
		return 0;
	if (start + (axis->kernel - 1) * axis->dilation < limit)
		return axis->kernel;
	return DIV_ROUND_UP(limit - start, axis->dilation);
}

static struct pool_reach pool_reach(const struct pool_axis *axis, s64 out, u32 flags)
{
	s64 start = out * axis->stride - axis->before, skipped = taps_below(axis, start, 0);
	s64 count = taps_below(axis, start, axis->in) - skipped;

	return (struct pool_reach){
		.first = start + skipped * axis->dilation,
		.count = count,
		.divisor = flags & VACCEL_POOL_F_COUNT_PAD ?
				   taps_below(axis, start, axis->in + axis->after) :
				   count,
	};
}

static void pool_unit(const struct pool_plan *plan, u64 number, u32 flags, struct pool_unit *unit)
{
	bool rows = plan->method == POOL_ROWS;
	u64 first = number % plan->strips * plan->strip;

	number /= plan->strips;
	for (int i = POOL_LAST; i >= 0; i--) {
		unit->out[i] = first;
		if (!rows || i != POOL_LAST) {
			unit->out[i] = number % plan->axes[i].out;
			number /= plan->axes[i].out;
		}
		unit->reach[i] = pool_reach(&plan->axes[i], unit->out[i], flags);
	}
	unit->channel = rows ? number % plan->channels : first;
	unit->batch = rows ? number / plan->channels : number;
	unit->count = min(plan->strip,
			  (rows ? (u64)plan->axes[POOL_LAST].out : plan->channels) - first);
}

static void *pool_address(const struct vdev_work *work, const struct pool_plan *plan,
			  unsigned int operand, const struct pool_unit *unit, const s64 *place)
{
	const struct pool_strides *strides = &plan->strides[operand];

	return vdev_data(work, operand) + unit->batch * strides->batch +
	       unit->channel * strides->channel + place[0] * strides->spatial[0] +
	       place[1] * strides->spatial[1] + place[2] * strides->spatial[2];
}

/* Returns whether the window has elements left for another slice. */
static bool pool_cells(const struct vdev_work *work, const struct pool_plan *plan,
		       const struct pool_unit *unit, struct vdev_lane *lane, s64 *values)
{
	const struct pool_reach *reach = unit->reach;
	struct vdev_cell *cells = *VDEV_AS(vdev_group_cells, lane->state);
	u64 taps = reach[0].count * reach[1].count * reach[2].count;
	u64 end = min(taps, (lane->step + 1) * plan->span);

	if (!lane->step)
		vdev_fold_start(&plan->fold, cells, unit->count);
	for (u64 tap = lane->step * plan->span; tap < end; tap++) {
		s64 place[VACCEL_MAX_SPATIAL], rest = tap;

		for (int i = POOL_LAST; i >= 0; rest /= reach[i--].count)
			place[i] = reach[i].first + rest % reach[i].count * plan->axes[i].dilation;
		vdev_load_row(values, plan->fold.domain,
			      pool_address(work, plan, POOL_X, unit, place), plan->fold.type,
			      plan->strides[POOL_X].channel, unit->count);
		vdev_fold_across(&plan->fold, cells, values, unit->count,
				 (place[0] * plan->axes[1].in + place[1]) * plan->axes[2].in +
					 place[2]);
	}
	if (end < taps)
		return true;

	vdev_fold_finish(&plan->fold, cells, values, unit->count,
			 reach[0].divisor * reach[1].divisor * reach[2].divisor);
	vdev_store_row(values, plan->fold.domain, pool_address(work, plan, POOL_Y, unit, unit->out),
		       work->op.operands[POOL_Y].type, plan->strides[POOL_Y].channel, unit->count);
	if (vdev_has(&work->op, POOL_INDICES)) {
		for (size_t i = 0; i < unit->count; i++)
			values[i] = cells[i].place;
		vdev_store_row(values, VACCEL_TYPE_I64,
			       pool_address(work, plan, POOL_INDICES, unit, unit->out),
			       work->op.operands[POOL_INDICES].type,
			       plan->strides[POOL_INDICES].channel, unit->count);
	}
	return false;
}

/* The addresses of the window's elements, taking @across of them along the last axis. */
static size_t pool_taps(const struct vdev_work *work, const struct pool_plan *plan,
			const struct pool_unit *unit, s64 first, s64 across, const float **taps)
{
	size_t count = 0;

	for (s64 i = 0; i < unit->reach[0].count; i++) {
		for (s64 j = 0; j < unit->reach[1].count && across; j++) {
			s64 place[] = { unit->reach[0].first + i * plan->axes[0].dilation,
					unit->reach[1].first + j * plan->axes[1].dilation, first };
			const void *row = pool_address(work, plan, POOL_X, unit, place);

			for (s64 k = 0; k < across; k++)
				taps[count++] = row +
						k * plan->axes[POOL_LAST].dilation *
							plan->strides[POOL_X].spatial[POOL_LAST];
		}
	}
	return count;
}

/* Have @taps point at float32: copies in @buffer of @width elements each, for a 16-bit input. */
static void pool_widen(const struct pool_plan *plan, const float **taps, size_t count, size_t width,
		       float *buffer)
{
	for (size_t i = 0; i < count && plan->fold.type != VACCEL_TYPE_F32; i++, buffer += width) {
		vec_load_row(buffer, VACCEL_TYPE_F32, taps[i], plan->fold.type, sizeof(u16), width);
		taps[i] = buffer;
	}
}

/* y[i] is the maximum of rows[...][i], or their sum times @scale. */
static __always_inline void pool_combine_as(bool maximum, float *y, const float *const *rows,
					    size_t row_count, size_t count, float scale)
{
	size_t part = min_t(size_t, count, VEC_LANES);

	for (size_t i = 0; i < count; i += VEC_LANES) {
		vec_f32 result = vec_splat(maximum ? -VEC_INFINITY : 0.0f);

		/* The last vector overlaps the one before. */
		i = min(i, count - part);
		for (size_t row = 0; row < row_count; row++) {
			vec_f32 x = likely(part == VEC_LANES) ?
					    vec_load(rows[row] + i) :
					    vec_load_part(rows[row], part, 0.0f);

			result = maximum ? vec_max_nan(x, result) : result + x;
		}
		result = maximum ? result : result * scale;
		if (part == VEC_LANES)
			vec_store(y + i, result);
		else
			vec_store_part(y, result, part);
	}
}

static void pool_combine(const struct pool_plan *plan, float *y, const float *const *rows,
			 size_t row_count, size_t count, float scale)
{
	if (plan->fold.fn == VACCEL_REDUCE_MAX)
		pool_combine_as(true, y, rows, row_count, count, scale);
	else
		pool_combine_as(false, y, rows, row_count, count, scale);
}

/* In a window of the plane at @x: the first place of @maximum, or the last of a NaN, or -1. */
static s64 pool_find(const struct pool_plan *plan, const struct pool_reach *reach, const void *x,
		     float maximum)
{
	const s64 *strides = plan->strides[POOL_X].spatial;
	const struct pool_axis *axes = plan->axes;
	s64 found = -1;

	for (s64 i = reach[0].count; i--;) {
		for (s64 j = reach[1].count; j--;) {
			s64 depth = reach[0].first + i * axes[0].dilation;
			s64 height = reach[1].first + j * axes[1].dilation;
			const void *row = x + depth * strides[0] + height * strides[1];
			s64 before = (depth * axes[1].in + height) * axes[2].in;

			for (s64 k = reach[2].count; k--;) {
				s64 width = reach[2].first + k * axes[2].dilation;
				float value;
				s64 match;

				if (plan->fold.type == VACCEL_TYPE_F32)
					value = *(const float *)(row + width * strides[2]);
				else
					vdev_load_row(&value, VACCEL_TYPE_F32,
						      row + width * strides[2], plan->fold.type, 0,
						      1);
				match = (value >= maximum) |
					((__builtin_isnan(value) != 0) & (found < 0));

				/* A mask, since a branch here would be mispredicted. */
				found += (before + width - found) & -match;
			}
		}
	}
	return found;
}

/*
 * For each i below @count, the first t where taps[t][i] is maxima[i]. It is -1 for a NaN or for
 * minus infinity, which the padding is too.
 */
static void pool_match(s32 *firsts, const float *const *taps, size_t tap_count, const float *maxima,
		       size_t count)
{
	const vec_s32 zero = {};
	size_t part = min_t(size_t, count, VEC_LANES);

	for (size_t i = 0; i < count; i += VEC_LANES) {
		vec_f32 first = (vec_f32)(zero - 1), maximum;

		/* The last vector overlaps the one before. */
		i = min(i, count - part);
		maximum = vec_load(maxima + i);
		for (s32 tap = tap_count; tap--;) {
			vec_f32 x = likely(part == VEC_LANES) ?
					    vec_load(taps[tap] + i) :
					    vec_load_part(taps[tap], part, 0.0f);

			first = vec_select(x == maximum, (vec_f32)(zero + tap), first);
		}
		vec_store_s32(firsts + i, (vec_s32)first | (maximum == -VEC_INFINITY));
	}
}

/* The places of a window's elements, in the order of pool_taps(). */
static void pool_tap_places(const struct pool_plan *plan, const struct pool_reach *reach, s64 first,
			    s64 across, s64 *places)
{
	const struct pool_axis *axes = plan->axes;

	for (s64 i = 0; i < reach[0].count; i++) {
		for (s64 j = 0; j < reach[1].count; j++) {
			s64 row = (reach[0].first + i * axes[0].dilation) * axes[1].in +
				  reach[1].first + j * axes[1].dilation;

			for (s64 k = 0; k < across; k++)
				*places++ = row * axes[2].in + first + k * axes[2].dilation;
		}
	}
}

/*
 * Write the indices of a unit whose @maxima a vector method has found. Element t of the window of
 * maxima[i] is taps[t][i]; with no taps, each window is searched by itself. POOL_ROWS has a maximum
 * for every start of a window, whatever the stride.
 */
static void pool_places(const struct vdev_work *work, const struct pool_plan *plan,
			const struct pool_unit *unit, const float *maxima, const float *const *taps,
			size_t tap_count, struct vdev_scratch *scratch)
{
	const struct pool_strides *strides = &plan->strides[POOL_INDICES];
	const struct pool_axis *last = &plan->axes[POOL_LAST];
	const s64 origin[VACCEL_MAX_SPATIAL] = {};
	const void *x = pool_address(work, plan, POOL_X, unit, origin);
	struct pool_reach reach[] = { unit->reach[0], unit->reach[1], unit->reach[2] };
	s64 *places = vdev_buffer(scratch, 3), *tap_places = vdev_buffer(scratch, 5);
	s32 *firsts = vdev_buffer(scratch, 6);
	bool rows = plan->method == POOL_ROWS;
	s64 step = rows ? last->stride : 1;

	pool_match(firsts, taps, tap_count, maxima, (unit->count - 1) * step + 1);
	pool_tap_places(plan, reach, rows ? unit->out[2] * step - last->before : reach[2].first,
			rows ? last->kernel : reach[2].count, tap_places);
	for (size_t i = 0; i < unit->count; i++) {
		if (likely(firsts[i * step] >= 0)) {
			places[i] = tap_places[firsts[i * step]] + (rows ? i * step : 0);
			continue;
		}
		if (rows)
			reach[2] = pool_reach(last, unit->out[2] + i, 0);
		places[i] = pool_find(plan, reach,
				      x + (rows ? 0 : i * plan->strides[POOL_X].channel),
				      maxima[i * step]);
	}
	vdev_store_row(places, VACCEL_TYPE_I64,
		       pool_address(work, plan, POOL_INDICES, unit, unit->out),
		       work->op.operands[POOL_INDICES].type,
		       rows ? strides->spatial[POOL_LAST] : strides->channel, unit->count);
}

static void pool_channels(const struct vdev_work *work, const struct pool_plan *plan,
			  const struct pool_unit *unit, struct vdev_scratch *scratch)
{
	const struct pool_reach *reach = unit->reach;
	const float **taps = vdev_buffer(scratch, 1);
	size_t count = pool_taps(work, plan, unit, reach[2].first, reach[2].count, taps);
	void *y = pool_address(work, plan, POOL_Y, unit, unit->out);
	u32 type = work->op.operands[POOL_Y].type;
	s64 stride = plan->strides[POOL_Y].channel;
	float *row = type == VACCEL_TYPE_F32 && stride == sizeof(float) ? y :
									  vdev_buffer(scratch, 0);

	pool_widen(plan, taps, count, unit->count, vdev_buffer(scratch, 4));
	pool_combine(plan, row, taps, count, unit->count,
		     1.0f / (reach[0].divisor * reach[1].divisor * reach[2].divisor));
	if (vdev_has(&work->op, POOL_INDICES))
		pool_places(work, plan, unit, row, taps, count, scratch);
	if (row != y)
		vec_store_row(row, VACCEL_TYPE_F32, y, type, stride, unit->count);
}

/*
 * For pool_places(): copy each of @rows, which are elements @begin to @end of @width, with its
 * padding, and point @taps at each shift of each. Returns how many taps there are.
 */
static size_t pool_pad_rows(const struct pool_plan *plan, const float **taps,
			    const float *const *rows, size_t row_count, s64 begin, s64 end,
			    s64 width, float *buffer)
{
	const struct pool_axis *axis = &plan->axes[POOL_LAST];
	size_t count = 0;

	if (row_count * axis->kernel > POOL_BUFFERED)
		return 0;
	for (size_t row = 0; row < row_count; row++, buffer += width) {
		for (s64 i = 0; i < begin; i++)
			buffer[i] = -VEC_INFINITY;
		move_words(buffer + begin, sizeof(float), rows[row], sizeof(float), end - begin);
		for (s64 i = end; i < width; i++)
			buffer[i] = -VEC_INFINITY;
		for (s64 k = 0; k < axis->kernel; k++)
			taps[count++] = buffer + k * axis->dilation;
	}
	return count;
}

/* Combine the window's rows into one padded row, then that with itself shifted, then pick. */
static void pool_rows(const struct vdev_work *work, const struct pool_plan *plan,
		      const struct pool_unit *unit, struct vdev_scratch *scratch)
{
	const struct pool_axis *axis = &plan->axes[POOL_LAST];
	s64 start = unit->out[POOL_LAST] * axis->stride - axis->before;
	s64 windows = (unit->count - 1) * axis->stride + 1;
	s64 width = windows + (axis->kernel - 1) * axis->dilation;
	s64 begin = clamp_t(s64, -start, 0, width),
	    end = clamp_t(s64, axis->in - start, begin, width);
	float *padded = vdev_buffer(scratch, 0), *results = vdev_buffer(scratch, 2);
	bool maximum = plan->fold.fn == VACCEL_REDUCE_MAX;
	const float **rows = vdev_buffer(scratch, 1), **taps = rows + POOL_SMALL;
	size_t count = pool_taps(work, plan, unit, start + begin, begin < end, rows);

	pool_widen(plan, rows, count, end - begin, vdev_buffer(scratch, 4));
	pool_combine(plan, padded, rows, 0, width, 1.0f);
	pool_combine(plan, padded + begin, rows, count, end - begin, 1.0f);
	for (s64 k = 0; k < axis->kernel; k++)
		taps[k] = padded + k * axis->dilation;
	pool_combine(plan, results, taps, axis->kernel, windows, 1.0f);
	if (vdev_has(&work->op, POOL_INDICES)) {
		count = pool_pad_rows(plan, taps, rows, count, begin, end, width,
				      vdev_buffer(scratch, 7));
		pool_places(work, plan, unit, results, taps, count, scratch);
	}

	for (size_t i = 0; i < unit->count; i++) {
		results[i] = results[i * axis->stride];
		if (!maximum)
			results[i] /=
				unit->reach[0].divisor * unit->reach[1].divisor *
				pool_reach(axis, unit->out[POOL_LAST] + i, work->op.flags).divisor;
	}
	vec_store_row(results, VACCEL_TYPE_F32, pool_address(work, plan, POOL_Y, unit, unit->out),
		      work->op.operands[POOL_Y].type, plan->strides[POOL_Y].spatial[POOL_LAST],
		      unit->count);
}

int VEC_NAME(vdev_pool_slice)(const struct vdev_work *work, struct vdev_lane *lane,
			      struct vdev_scratch *scratch)
{
	const struct pool_plan *plan = VDEV_AS(const struct pool_plan, work->plan);
	u64 end = min((lane->tile + 1) * plan->per_tile, plan->units);

	for (u64 number = lane->tile * plan->per_tile; number < end; number++) {
		struct pool_unit unit;

		pool_unit(plan, number, work->op.flags, &unit);
		if (plan->method == POOL_CHANNELS)
			pool_channels(work, plan, &unit, scratch);
		else if (plan->method == POOL_ROWS)
			pool_rows(work, plan, &unit, scratch);
		else if (pool_cells(work, plan, &unit, lane, vdev_buffer(scratch, 0)))
			return 1;
	}
	return 0;
}

#endif
