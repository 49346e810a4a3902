/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The slices of QMATMUL and QCONV, for the code path that VEC_LANES names. */
#ifndef VDEV_PRODUCT_INTEGER_SLICES_H
#define VDEV_PRODUCT_INTEGER_SLICES_H

#include "integer_depthwise.h"
#include "integer_winograd.h"

/* So much depth of the weights stays in the first cache while a tile's rows go by. */
#define PASS_DEPTH 512
#define PASS_COLUMNS (VEC_LANES == VDEV_PANEL ? 2 * VDEV_PANEL : VDEV_PANEL)

struct integer_scratch {
	struct column_vectors vectors;
	struct depthwise_scratch depthwise;
	struct winograd_scratch winograd;
	vec_s32 wide[PASS_DEPTH];
	u8 panels[2][PASS_DEPTH * VDEV_PANEL];
	s32 sums[2 * (VDEV_INTEGER_SUMS + VDEV_INTEGER_COLUMNS)];
	s32 row_sums[VDEV_INTEGER_ROWS];
	u8 line[VDEV_INTEGER_DEPTH + ROW_SKEW];
	bool staged[2]; /* whether the tile's rows are in @left, and in @quads */
	u8 quads[VDEV_INTEGER_LEFT + VDEV_INTEGER_DEPTH +
		 2 * ROW_SKEW * (VDEV_INTEGER_ROWS + 1)] __aligned(ROW_SKEW);
	u8 left[2 * VDEV_INTEGER_LEFT + 2 * ROW_SKEW * (VDEV_INTEGER_ROWS + 1)] __aligned(ROW_SKEW);
};

static_assert(sizeof(struct integer_scratch) <= VDEV_SCRATCH_SIZE, "too little scratch");
static_assert(VDEV_STRIP * VDEV_INTEGER_DEPTH <= VDEV_INTEGER_LEFT, "no room for a strip");

/**
 * struct integer_slice - some columns of a tile, through one block of depth
 * @left: the left factor.
 * @right: the weights.
 * @output: the epilogue, which has the plan and the columns.
 * @rows: of the tile.
 * @right_zero: the weights have a zero point.
 * @sums_step: elements between rows of sums.
 */
struct integer_slice {
	struct integer_left left;
	struct source right;
	struct integer_output output;
	struct vdev_span rows;
	bool right_zero;
	s64 sums_step;
};

/* Find the panels for one register tile: where they lie if they are packed, or else in @room. */
static void find_panels(struct integer_tile *tile, const struct integer_slice *slice,
			struct integer_scratch *room, struct vdev_span columns,
			struct vdev_span depth)
{
	const struct source *right = &slice->right;
	const struct vdev_product *plan = slice->output.plan;
	s64 total = plan->depth.total *
		    (plan->method == VDEV_BY_WINOGRAD ? plan->geometry.taps : 1);
	s64 panel_step = sizeof(room->panels[0]);

	tile->right = room->panels;
	tile->ahead = (unsigned long)room->panels;
	if (right->matrix->form == VDEV_PACKED) {
		tile->right = right->data +
			      vdev_quad_offset(total, right->origin + columns.first, depth.first);
		tile->ahead = (unsigned long)tile->right + tile->quads * VDEV_QUAD_STEP;
		panel_step = vdev_quad_offset(total, VDEV_PANEL, 0);
	} else {
		vdev_pack_bytes(room->panels, panel_step, right->data + right->origin,
				right->matrix, right->geometry, columns, depth);
	}
	tile->second = sizeof(vec_s32);
	if (VEC_LANES == VDEV_PANEL)
		tile->second = columns.count > VDEV_PANEL ? panel_step : 0;
}

static enum factors choose_factors(const struct integer_slice *slice,
				   const struct integer_tile *tile)
{
	if (uses_quads(slice->output.plan->vnni))
		return QUADS;
	if (slice->rows.count <= VDEV_STRIP)
		return NARROW;
#ifdef VEC_HAS_SMALL_QUADS
	if (are_small(tile))
		return SMALL_QUADS;
#endif
	return WIDE;
}

/* Point @tile at the rows, as @quads or widened, from @depth on. Each form is staged on first use. */
static void find_rows(struct integer_tile *tile, const struct integer_slice *slice,
		      struct integer_scratch *room, bool quads, s64 depth)
{
	const s64 size = quads ? 1 : 2;
	u8 *rows = quads ? room->quads : room->left;
	struct integer_left left;

	tile->left = rows + depth * size;
	tile->left_step = round_up(slice->left.depth.count * size, ROW_SKEW) | ROW_SKEW;
	if (room->staged[quads])
		return;
	room->staged[quads] = true;
	left = slice->left;
	left.quads = quads;
	stage_integer_rows(rows, tile->left_step, &left, slice->rows);
	for (s64 r = 0; r < slice->rows.count && slice->right_zero && !room->staged[!quads]; r++)
		room->row_sums[r] = sum_row(rows + r * tile->left_step, &left);
}

/*
 * Quads still have their zero point in them. Unless it is 0, one more row of sums gathers what that
 * adds to each of the others.
 */
static void multiply_pass(struct integer_tile tile, const struct integer_slice *slice,
			  struct integer_scratch *room, s64 depth)
{
	enum factors factors = choose_factors(slice, &tile);
	bool quads = factors == QUADS || factors == SMALL_QUADS;
	s64 rows = slice->rows.count;

	find_rows(&tile, slice, room, quads, depth);
	if (quads && slice->left.zero != slice->left.sign)
		rows++;
	else if (tile.first)
		memset(tile.sums + rows * tile.sums_step, 0, INTEGER_COLUMNS * sizeof(s32));
	if (factors == WIDE) {
		widen_weights(room->wide, tile.right, tile.second, tile.quads);
		tile.right = room->wide;
	}
	multiply_integer_rows(tile, rows, factors);
}

static void multiply_block(const struct integer_slice *slice, struct integer_scratch *room)
{
	const s64 width = PASS_COLUMNS;
	const struct integer_left *left = &slice->left;
	struct vdev_split passes = vdev_split(left->depth.count, VDEV_QUAD, PASS_DEPTH);
	struct integer_tile tile = { .sums_step = slice->sums_step };
	struct vdev_span all = slice->output.columns;

	for (s64 column = 0; column < all.count; column += width) {
		struct vdev_span columns = { all.first + column, min(all.count - column, width) };

		for (s64 pass = 0; pass < passes.parts; pass++) {
			struct vdev_span depth = vdev_part(&passes, pass);

			tile.quads = DIV_ROUND_UP(depth.count, VDEV_QUAD);
			tile.first = !pass;
			depth.first += left->depth.first;
			find_panels(&tile, slice, room, columns, depth);
			for (s64 c = 0; c < columns.count; c += INTEGER_COLUMNS) {
				tile.sums = room->sums + column + c;
				multiply_pass(tile, slice, room, depth.first - left->depth.first);
				tile.right += INTEGER_COLUMNS * VDEV_QUAD;
			}
		}
	}
}

/* Those of a vector of the slice's columns, as the weights are packed. */
static __always_inline vec_s32 right_zeros(const struct integer_slice *slice, s64 column)
{
	float shift = slice->right.matrix->type == VACCEL_TYPE_U8 ? 128 : 0;

	return __builtin_convertvector(vec_load(slice->output.vectors->zeros + column) - shift,
				       vec_s32);
}

/* Take from the sums what the zero points have put into them. */
static void subtract_zeros(const struct integer_slice *slice, struct integer_scratch *room)
{
	const s64 rows = slice->rows.count, step = slice->sums_step;
	/* What is the same for every row can be left to the epilogue, if that comes next. */
	const bool later = !slice->right_zero && slice->output.plan->depth.parts == 1;

	for (s64 c = 0; c < slice->output.columns.count; c += VEC_LANES) {
		vec_u32 zeros = (vec_u32)right_zeros(slice, c);
		vec_u32 of_left = (vec_u32)vec_load_s32(room->sums + rows * step + c);
		s32 *offsets = room->vectors.offsets + c;

		if (later) {
			vec_store_s32(offsets, (vec_s32)((vec_u32)vec_load_s32(offsets) - of_left));
			continue;
		}
		for (s64 r = 0; r < rows; r++) {
			s32 *place = room->sums + r * step + c;
			vec_u32 sums = (vec_u32)vec_load_s32(place) - of_left;

			if (slice->right_zero)
				sums -= zeros * (u32)room->row_sums[r];
			vec_store_s32(place, (vec_s32)sums);
		}
	}
}

/* Add the sums of the earlier blocks of depth, and keep the result for the later ones. */
static void carry_sums(const struct integer_slice *slice, s32 *sums, struct vdev_lane *lane)
{
	typedef u32 lane_sums[VDEV_STRIP][VDEV_PANEL];
	lane_sums *kept = VDEV_AS(lane_sums, lane->state);

	for (s64 r = 0; r < slice->rows.count; r++, sums += slice->sums_step) {
		for (s64 c = 0; c < slice->output.columns.count; c++) {
			(*kept)[r][c] = (lane->step ? (*kept)[r][c] : 0) + sums[c];
			sums[c] = (s32)(*kept)[r][c];
		}
	}
}

static void multiply_slice(const struct integer_slice *slice, struct vdev_scratch *scratch)
{
	struct integer_scratch *room = scratch->mem;

	if (!holds(scratch, slice->left.source.origin, slice->rows, slice->left.depth.first))
		room->staged[false] = room->staged[true] = false;
	multiply_block(slice, room);
	subtract_zeros(slice, room);
}

/* Add the products of one register tile, at @column, and one block of @channels. */
static void multiply_points(const struct integer_slice *slice, struct integer_scratch *room,
			    s64 column, struct vdev_span channels)
{
	const struct vdev_geometry *geometry = slice->right.geometry;
	const vec_s32 zeros[] = { right_zeros(slice, column),
				  right_zeros(slice, column + VEC_LANES) };
	const s64 squares = slice->rows.count, lane = column % VDEV_PANEL;
	const s64 tap_step = geometry->channels * VDEV_PANEL;
	struct vdev_span all = slice->output.columns;
	struct integer_tile tile = {
		.left_step = square_step(geometry),
		.quads = channels.count / VDEV_QUAD,
		.sums_step = INTEGER_COLUMNS,
		.first = true,
	};
	unsigned long next;

	find_panels(&tile, slice, room,
		    (struct vdev_span){ all.first + column - lane, all.count - column }, channels);
	tile.right += lane * VDEV_QUAD;
	transform_weights(&room->winograd, &tile, tap_step, zeros);

	/* Meanwhile the next block's weights are fetched, which after the last are the next panel's. */
	next = tile.ahead +
	       (channels.first + channels.count == geometry->channels ? 8 * tap_step : 0);
	for (s64 point = 0; point < POINTS; point++) {
		tile.left = room->left + point * point_step(geometry, squares) +
			    channels.first * sizeof(s16);
		tile.right = room->winograd.weights[point];
		tile.sums = (s32 *)room->winograd.products[point];
		tile.ahead = next + point / 4 * tap_step;
		multiply_integer_rows(tile, squares, WIDE);
	}
	transform_products(room->sums + column, slice->sums_step, &room->winograd, squares,
			   !channels.first);
}

static noinline void winograd_slice(const struct integer_slice *slice, struct vdev_scratch *scratch)
{
	const struct vdev_split *blocks = &slice->output.plan->depth;
	struct integer_scratch *room = scratch->mem;

	if (!holds(scratch, 0, slice->rows, 0))
		transform_inputs(room->left, &room->winograd, &slice->left, slice->rows);
	for (s64 column = 0; column < slice->output.columns.count; column += INTEGER_COLUMNS)
		for (s64 block = 0; block < blocks->parts; block++)
			multiply_points(slice, room, column, vdev_part(blocks, block));
	finish_squares(&slice->output, room->sums, slice->sums_step, slice->rows);
}

static void find_operands(struct integer_slice *slice, const struct vdev_work *work, s64 batch)
{
	const struct vdev_product *plan = slice->output.plan;
	struct source *const sources[VDEV_MATRICES] = {
		[VDEV_Y] = &slice->output.y,
		[VDEV_LEFT] = &slice->left.source,
		[VDEV_RIGHT] = &slice->right,
		[VDEV_RESIDUAL] = &slice->output.residual,
	};

	for (unsigned int i = 0; i < VDEV_MATRICES; i++) {
		if (!sources[i])
			continue;
		*sources[i] = source_of(work, &plan->matrices[i], &plan->batch, batch);
		sources[i]->geometry = &plan->geometry;
	}
	slice->left.sign = plan->matrices[VDEV_LEFT].type == VACCEL_TYPE_I8 ? 0x80 : 0;
	if (vdev_has(&work->op, VDEV_LEFT_ZERO))
		slice->left.zero = *(const u8 *)vdev_data(work, VDEV_LEFT_ZERO);
}

int VEC_NAME(vdev_integer_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				 struct vdev_scratch *scratch)
{
	const struct vdev_product *plan = VDEV_AS(const struct vdev_product, work->plan);
	struct integer_scratch *room = scratch->mem;
	struct integer_slice slice = {
		.left = { .line = room->line },
		.right_zero = vdev_has_right_zero(&work->op),
		.output = { .plan = plan, .vectors = &room->vectors },
	};
	struct vdev_span *columns = &slice.output.columns, channels;
	s64 batch = find_tile(plan, lane->tile, &slice.rows, columns);
	bool winograd = plan->method == VDEV_BY_WINOGRAD;
	s64 steps = winograd ? 1 : plan->depth.parts;

#if defined(VEC_AVX) && VEC_LANES == 16
	if (!plan->vnni)
		return vdev_integer_slice_avx2(work, lane, scratch);
#endif
	find_operands(&slice, work, batch);
	if (plan->method == VDEV_BY_DEPTHWISE) {
		start_output(&slice.output, work, *columns);
		convolve_channels(&room->depthwise, &slice.left, &slice.right, &slice.output,
				  slice.rows);
		return 0;
	}

	/* The slices of a tile take either its blocks of depth or its columns in turn. */
	slice.left.depth = vdev_part(&plan->depth, steps > 1 ? lane->step : 0);
	if (steps == 1) {
		s64 unit = plan->slice_columns < PASS_COLUMNS ? VDEV_PANEL : PASS_COLUMNS;
		struct vdev_split parts = vdev_split(columns->count, unit, plan->slice_columns);
		struct vdev_span part = vdev_part(&parts, lane->step);

		*columns = (struct vdev_span){ columns->first + part.first, part.count };
		steps = parts.parts;
	}
	channels = *columns;
	if (work->op.code == VACCEL_OP_QCONV)
		channels.first += batch / (plan->batch.count / work->op.conv.groups) *
				  plan->columns.total;
	start_output(&slice.output, work, channels);
	slice.sums_step = round_up(columns->count, INTEGER_COLUMNS);
	if (winograd) {
		winograd_slice(&slice, scratch);
		return (s64)lane->step < steps - 1;
	}
	multiply_slice(&slice, scratch);
	if (plan->depth.parts > 1)
		carry_sums(&slice, room->sums, lane);
	if (plan->depth.parts == 1 || (s64)lane->step == steps - 1)
		finish_rows(&slice.output, room->sums, slice.sums_step, slice.rows);
	return (s64)lane->step < steps - 1;
}

#endif
