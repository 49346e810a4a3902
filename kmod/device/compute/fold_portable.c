// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fold.h"
#include "scalar.h"

static bool seeks_maximum(u32 fn)
{
	return fn == VACCEL_REDUCE_MAX || fn == VACCEL_REDUCE_ARGMAX;
}

static bool seeks_extreme(u32 fn)
{
	return fn == VACCEL_REDUCE_MAX || fn == VACCEL_REDUCE_MIN || vdev_fold_finds_place(fn);
}

void vdev_fold_start(const struct vdev_fold *fold, struct vdev_cell *cells, size_t count)
{
	double start = fold->fn == VACCEL_REDUCE_PROD || fold->fn == VACCEL_REDUCE_ALL;
	struct vdev_cell cell = {};

	if (seeks_extreme(fold->fn)) {
		start = seeks_maximum(fold->fn) ? -VDEV_INFINITY : VDEV_INFINITY;
		cell.place = -1;
	}
	if (fold->domain == VACCEL_TYPE_F64)
		cell.value = vdev_bits(start);
	else
		cell.value = vdev_saturate(start, fold->type);
	for (size_t i = 0; i < count; i++)
		cells[i] = cell;
}

/* Is @a further than @b in the direction sought? NaN is the furthest of all. */
static __always_inline bool beats(struct vdev_fold fold, u64 a, u64 b)
{
	bool up = seeks_maximum(fold.fn);

	if (fold.domain == VACCEL_TYPE_I64)
		return up ? (s64)a > (s64)b : (s64)a < (s64)b;
	if (fold.domain == VACCEL_TYPE_U64)
		return up ? a > b : a < b;
	return !(up ? vdev_real(a) <= vdev_real(b) : vdev_real(a) >= vdev_real(b)) &&
	       !__builtin_isnan(vdev_real(b));
}

/* Knuth's two-sum keeps what each addition rounds away. */
static __always_inline void add_real(struct vdev_cell *cell, double x)
{
	double before = vdev_real(cell->value), sum = before + x, from_x = sum - before;

	cell->value = vdev_bits(sum);
	cell->error =
		vdev_bits(vdev_real(cell->error) + ((before - (sum - from_x)) + (x - from_x)));
}

static __always_inline void take_real(u32 fn, struct vdev_cell *cell, double x)
{
	double so_far = vdev_real(cell->value);

	if (fn == VACCEL_REDUCE_PROD)
		cell->value = vdev_bits(so_far * x);
	else if (fn == VACCEL_REDUCE_ANY)
		cell->value = vdev_bits(so_far != 0 || x != 0);
	else if (fn == VACCEL_REDUCE_ALL)
		cell->value = vdev_bits(so_far != 0 && x != 0);
	else if (fn == VACCEL_REDUCE_SUM_ABS)
		add_real(cell, __builtin_fabs(x));
	else
		add_real(cell, fn == VACCEL_REDUCE_SUM_SQUARES ? x * x : x);
}

static __always_inline void take_integer(struct vdev_fold fold, struct vdev_cell *cell, u64 x)
{
	if (fold.fn == VACCEL_REDUCE_PROD)
		cell->value *= x;
	else if (fold.fn == VACCEL_REDUCE_ANY)
		cell->value |= x != 0;
	else if (fold.fn == VACCEL_REDUCE_ALL)
		cell->value &= x != 0;
	else if (fold.fn == VACCEL_REDUCE_SUM_ABS)
		cell->value += fold.domain == VACCEL_TYPE_I64 && (s64)x < 0 ? -x : x;
	else
		cell->value += fold.fn == VACCEL_REDUCE_SUM_SQUARES ? x * x : x;
}

static __always_inline void take(struct vdev_fold fold, struct vdev_cell *cell, u64 x, s64 place)
{
	if (seeks_extreme(fold.fn)) {
		if (cell->place < 0 || (fold.last_nan && __builtin_isnan(vdev_real(x))) ||
		    (fold.last ? !beats(fold, cell->value, x) : beats(fold, x, cell->value)))
			*cell = (struct vdev_cell){ .value = x, .place = place };
	} else if (fold.domain == VACCEL_TYPE_F64) {
		take_real(fold.fn, cell, vdev_real(x));
	} else {
		take_integer(fold, cell, x);
	}
}

static __always_inline u64 result(struct vdev_fold fold, const struct vdev_cell *cell)
{
	double value = vdev_real(cell->value);

	if (fold.domain != VACCEL_TYPE_F64 || seeks_extreme(fold.fn) ||
	    !__builtin_isfinite(value) || !cell->error)
		return cell->value;
	return vdev_bits(value + vdev_real(cell->error));
}

void vdev_fold_along(const struct vdev_fold *fold, struct vdev_cell *cell, const void *values,
		     size_t count, s64 place)
{
	struct vdev_cell local = *cell;

	for (size_t i = 0; i < count; i++)
		take(*fold, &local, ((const u64 *)values)[i], place + i);
	*cell = local;
}

void vdev_fold_across(const struct vdev_fold *fold, struct vdev_cell *cells, const void *values,
		      size_t count, s64 place)
{
	struct vdev_fold local = *fold;

	for (size_t i = 0; i < count; i++)
		take(local, &cells[i], ((const u64 *)values)[i], place);
}

void vdev_fold_running(const struct vdev_fold *fold, struct vdev_cell *cells, size_t step,
		       void *values, size_t count, bool exclusive)
{
	struct vdev_fold local = *fold;
	u64 *value = values;

	for (size_t i = 0; i < count; i++, cells += step) {
		u64 before = result(local, cells);

		take(local, cells, value[i], 0);
		value[i] = exclusive ? before : result(local, cells);
	}
}

static u64 mean(u32 domain, u64 sum, u64 length)
{
	if (domain == VACCEL_TYPE_F64)
		return vdev_bits(vdev_real(sum) / (s64)length);
	if (!length)
		return 0;
	return domain == VACCEL_TYPE_U64 ? sum / length : (u64)((s64)sum / (s64)length);
}

u32 vdev_fold_finish(const struct vdev_fold *fold, const struct vdev_cell *cells, void *results,
		     size_t count, u64 length)
{
	bool places = vdev_fold_finds_place(fold->fn);

	for (size_t i = 0; i < count; i++) {
		u64 value = places ? (u64)cells[i].place : result(*fold, &cells[i]);

		if (fold->fn == VACCEL_REDUCE_MEAN)
			value = mean(fold->domain, value, length);
		((u64 *)results)[i] = value;
	}
	return places ? VACCEL_TYPE_I64 : fold->domain;
}
