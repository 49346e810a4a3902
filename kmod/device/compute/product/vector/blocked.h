/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The slices of a general product: some rows of a tile, through one block of depth. */
#ifndef VDEV_PRODUCT_BLOCKED_H
#define VDEV_PRODUCT_BLOCKED_H

#include "dots.h"
#include "patches.h"
#include "planes.h"

/* Shared among this many strips, fetching a block takes a fraction of the memory's bandwidth. */
#define PREFETCHING_STRIPS 8

struct product_scratch {
	u8 right[(VDEV_MAX_BLOCK + VDEV_MAX_COLUMNS) * sizeof(u64)];
	u8 left[VDEV_MAX_STAGED_ROWS * (VDEV_MAX_DEPTH * sizeof(float) + 2 * ROW_SKEW)];
	u8 sums[VDEV_STRIP * VDEV_MAX_COLUMNS * sizeof(u64)];
	u8 addend[VDEV_STRIP * VDEV_MAX_COLUMNS * sizeof(u64)];
	u8 bias[VDEV_MAX_COLUMNS * sizeof(u64)];
	struct run runs[2 * VDEV_MAX_DEPTH]; /* or a row that is rounded to bytes */
	float line[VDEV_MAX_COLUMNS];
	float quantized[VDEV_MAX_BLOCK]; /* a block's scales, or one panel's weights */
};

static_assert(sizeof(struct product_scratch) <= VDEV_SCRATCH_SIZE, "too little scratch");
static_assert(VDEV_STRIP * VDEV_PANEL * sizeof(u64) <= VDEV_LANE_STATE_SIZE, "too little state");

/* A slice of any method of &struct vdev_product. */
struct product_slice {
	const struct vdev_product *plan;
	struct source sources[VDEV_MATRICES];
	struct vdev_span rows, columns, depth;
	bool first, last; /* of the blocks of depth */
	bool activates; /* by more than the epilogue's clip */
	s64 prefetching_strips;
	struct quantized quantized;
	struct dot_weights dot_weights;
	struct strip strip;
};

/* Find the rows and columns of a tile, and its operands. */
static void start_tile(struct product_slice *slice, const struct vdev_work *work, s64 tile)
{
	const struct vdev_product *plan = VDEV_AS(const struct vdev_product, work->plan);
	s64 batch = find_tile(plan, tile, &slice->rows, &slice->columns);

	slice->plan = plan;
	for (unsigned int i = 0; i < VDEV_MATRICES; i++) {
		slice->sources[i] = source_of(work, &plan->matrices[i], &plan->batch, batch);
		slice->sources[i].geometry = &plan->geometry;
	}
	if (plan->quantization.group)
		slice->quantized = (struct quantized){
			&plan->quantization, &slice->sources[VDEV_RIGHT],
			source_of(work, &plan->quantization.scales, &plan->batch, 0)
		};
}

/* Enter a block of depth, out of @blocks. After the last, the epilogue clips if it can. */
static void start_block(struct product_slice *slice, s64 block, s64 blocks)
{
	const struct vaccel_function *activation = &slice->plan->activation;
	struct epilogue *epilogue = &slice->strip.epilogue;
	bool relu = activation->fn == VACCEL_UNARY_RELU;

	slice->first = block == 0;
	slice->last = block == blocks - 1;
	*epilogue = (struct epilogue){
		.alpha = slice->plan->alpha,
		.clips = slice->last && slice->plan->domain == VACCEL_TYPE_F32 &&
			 (relu || activation->fn == VACCEL_UNARY_CLIP),
		.low = relu ? 0 : (float)vdev_real(activation->alpha),
		.high = relu ? VEC_INFINITY : (float)vdev_real(activation->beta),
	};
	slice->activates = slice->last && !epilogue->clips &&
			   activation->fn != VACCEL_UNARY_IDENTITY;
}

static void activate(const struct product_slice *slice, void *row, s64 count)
{
	if (slice->activates)
		vec_unary_row(&slice->plan->activation, slice->plan->domain, row, row, count);
}

/* @count values of the bias, @step bytes apart from @from on, as scaled floats. */
static const float *scaled_bias(const struct product_slice *slice, float *room, const void *from,
				s64 step, s64 count)
{
	const struct vdev_product *plan = slice->plan;
	u32 type = plan->matrices[VDEV_BIAS].type;

	if (type == VACCEL_TYPE_F32 && step == sizeof(float) && plan->beta == VDEV_ONE)
		return from;
	vec_load_row(room, VACCEL_TYPE_F32, from, type, step, count);
	for (s64 i = 0; i < count && plan->beta != VDEV_ONE; i++)
		room[i] *= (float)vdev_real(plan->beta);
	return room;
}

/* The bias of the slice's columns, if it is the same in every row. */
static const float *column_bias(const struct product_slice *slice, float *room)
{
	const struct source *bias = &slice->sources[VDEV_BIAS];

	if (!slice->first || !bias->matrix->type || bias->matrix->row ||
	    slice->plan->domain != VACCEL_TYPE_F32)
		return NULL;
	return scaled_bias(slice, room, element(bias, 0, slice->columns.first),
			   bias->matrix->column, slice->columns.count);
}

/* Have the strip at @row add its residual, and whatever bias column_bias() has left. */
static void add_first_terms(struct product_slice *slice, struct product_scratch *room, s64 row)
{
	const struct source *bias = &slice->sources[VDEV_BIAS];
	const struct source *residual = &slice->sources[VDEV_RESIDUAL];
	struct vaccel_function add = { .fn = VACCEL_BINARY_ADD_SCALED, .alpha = slice->plan->beta };
	struct epilogue *epilogue = &slice->strip.epilogue;
	s64 column = slice->columns.first, columns = slice->columns.count, rows = slice->strip.rows;
	u32 domain = slice->plan->domain;
	bool biased = bias->matrix->type && !epilogue->column_bias;

	if (biased && !bias->matrix->column && domain == VACCEL_TYPE_F32) {
		epilogue->row_bias = scaled_bias(slice, (float *)room->bias, element(bias, row, 0),
						 bias->matrix->row, rows);
		biased = false;
	}
	if (!biased && !residual->matrix->type)
		return;
	if (!biased && vdev_has_dense_rows(residual->matrix, domain, slice->plan->columns.total)) {
		epilogue->addend = element(residual, row, column);
		epilogue->addend_step = residual->matrix->row;
		return;
	}
	epilogue->addend = room->addend;
	epilogue->addend_step = columns * vdev_size_of(domain);
	for (s64 r = 0; r < rows; r++) {
		void *addend = room->addend + r * epilogue->addend_step;

		if (residual->matrix->type)
			vec_load_row(addend, domain, element(residual, row + r, column),
				     residual->matrix->type, residual->matrix->column, columns);
		else
			memset(addend, 0, epilogue->addend_step);
		if (!biased)
			continue;
		vec_load_row(room->bias, domain, element(bias, row + r, column), bias->matrix->type,
			     bias->matrix->column, columns);
		vec_binary_row(&add, domain, addend, addend, room->bias, columns);
	}
}

/* Compute the strip at @row, whose left rows are in place. */
static void compute_strip(struct product_slice *slice, struct product_scratch *room, s64 row)
{
	const struct vdev_product *plan = slice->plan;
	const struct source *y = &slice->sources[VDEV_Y];
	struct strip *strip = &slice->strip;

	if (plan->sums == VDEV_SUMS_IN_Y)
		strip->out = element(y, row, slice->columns.first);
	if (slice->first) {
		add_first_terms(slice, room, row);
	} else {
		strip->epilogue.addend = strip->out;
		strip->epilogue.addend_step = strip->out_step;
	}
	if (plan->method == VDEV_BY_DOTS)
		multiply_by_dots(strip, &slice->dot_weights, (void *)room->right);
	else
		multiply_strip(strip, plan->domain);
	if (slice->prefetching_strips-- > 1)
		strip->ahead.start += strip->ahead.step * (strip->depth / 2);
	else
		prefetch_nothing(strip);

	for (s64 r = 0; r < (s64)strip->rows && slice->last; r++) {
		void *sums = strip->out + r * strip->out_step;

		activate(slice, sums, strip->columns);
		if (plan->sums != VDEV_SUMS_IN_Y)
			vec_store_row(sums, plan->domain, element(y, row + r, slice->columns.first),
				      y->matrix->type, y->matrix->column, strip->columns);
	}
}

static void find_dots(struct product_slice *slice, struct product_scratch *room)
{
	const struct vdev_quantization *quantization = &slice->plan->quantization;
	const struct source *right = &slice->sources[VDEV_RIGHT];

	slice->strip.right = rows_in_place(right, slice->columns.first,
					   slice->depth.first >> quantization->int4);
	slice->dot_weights = (struct dot_weights){ .type = right->matrix->type,
						   .int4 = quantization->int4 };
	if (quantization->group)
		slice->dot_weights.scales = stage_scales(room->quantized, &slice->quantized,
							 slice->columns, slice->depth);
	if (quantization->rounds)
		slice->dot_weights.room = room->runs;
}

/* Find the block of the right factor where it lies, or else in scratch memory. */
static void find_right(struct product_slice *slice, struct vdev_scratch *scratch)
{
	const struct vdev_product *plan = slice->plan;
	const struct source *right = &slice->sources[VDEV_RIGHT];
	struct vdev_span columns = slice->columns, depth = slice->depth;
	struct product_scratch *memory = scratch->mem;
	struct destination room = panel_room(memory->right, plan->domain, depth.count);
	struct panels *panels = &slice->strip.right;

	*panels = panels_of(room);
	if (!depth.count ||
	    find_packed(panels, right, plan->domain, plan->depth.total, columns.first, depth.first))
		return;
	if (plan->method == VDEV_BY_DOTS) {
		find_dots(slice, memory);
	} else if (plan->method == VDEV_BY_ROWS && columns.count % VEC_LANES == 0) {
		*panels = panels_in_place(right, columns.first, depth.first);
	} else if (!holds(scratch, right->origin, columns, depth.first)) {
		if (right->matrix->form == VDEV_PLANES)
			stage_planes(room, right, columns, depth, memory->line);
		else if (plan->quantization.group)
			stage_quantized(room, &slice->quantized, columns, depth, memory->quantized);
		else
			stage_weights(room, right, plan->depth.total, columns, depth);
	}
}

/*
 * The right factor may well come from main memory, and each block of it is used once. So while
 * the strips of @tile_rows go through this block, they fetch the one that is likely to come next.
 * Those of the first @done rows already have.
 */
static void aim_prefetch(struct product_slice *slice, s64 tile_rows, s64 done)
{
	const struct source *right = &slice->sources[VDEV_RIGHT];
	const struct vdev_matrix *matrix = right->matrix;
	struct prefetch *ahead = &slice->strip.ahead;
	s64 line = VDEV_PANEL * vdev_size_of(matrix->type), total = slice->plan->depth.total;
	s64 column = slice->columns.first + (slice->last ? slice->columns.count : 0);
	s64 k = slice->last ? 0 : slice->depth.first + slice->depth.count, strips = 0;
	bool exists = total && column < slice->plan->columns.total;

	/* A thin strip already reads packed panels as fast as memory allows. */
	if (exists && matrix->form == VDEV_PACKED && tile_rows > VDEV_THIN_STRIP) {
		strips = min_t(s64, DIV_ROUND_UP(tile_rows, VDEV_STRIP), PREFETCHING_STRIPS);
		ahead->start = (unsigned long)packed_element(right, total, column, k);
		ahead->step = min(DIV_ROUND_UP(2 * line, strips), line);
		ahead->panel_step = total * line;
	} else if (exists && matrix->form == VDEV_STRIDED && matrix->row * VDEV_PANEL == line &&
		   !slice->plan->quantization.group) {
		strips = 2;
		ahead->start = (unsigned long)element(right, column, k);
		ahead->step = matrix->column;
		ahead->panel_step = line;
	}
	slice->prefetching_strips = strips - done / VDEV_STRIP;
	if (slice->prefetching_strips > 0)
		ahead->start += done / VDEV_STRIP * ahead->step * (slice->depth.count / 2);
	else
		prefetch_nothing(&slice->strip);
}

static void compute_patch_rows(struct product_slice *slice, struct product_scratch *room, s64 step)
{
	struct strip *strip = &slice->strip;
	struct patches patches = {
		.source = &slice->sources[VDEV_LEFT],
		.domain = slice->plan->domain,
		.depth = slice->depth,
		.room_step = step,
		.runs = room->runs,
	};

	start_patches(&patches, slice->rows.first);
	for (s64 row = 0; row < slice->rows.count; row += strip->rows) {
		strip->rows = next_rows(slice->rows.count - row, VDEV_STRIP);
		next_patches(&patches, strip->left, strip->rows, room->left);
		compute_strip(slice, room, slice->rows.first + row);
	}
}

/* Compute @rows whose part of the left factor is at @left, in contiguous rows @step bytes apart. */
static void compute_rows(struct product_slice *slice, struct product_scratch *room,
			 struct vdev_span rows, const void *left, s64 step)
{
	struct strip *strip = &slice->strip;

	for (s64 row = 0; row < rows.count; row += strip->rows) {
		strip->rows = next_rows(rows.count - row, VDEV_STRIP);
		for (s64 r = 0; r < (s64)strip->rows; r++)
			strip->left[r] = left + (row + r) * step;
		/* With nothing better to fetch, each panel fetches a row of the next strip. */
		if (slice->prefetching_strips <= 0)
			strip->ahead = (struct prefetch){ (unsigned long)strip->left[0] +
								  strip->rows * step,
							  2 * sizeof(float), step };
		compute_strip(slice, room, rows.first + row);
	}
}

/* Make contiguous rows of a matrix, or of kernels. */
static void stage_left(void *to, s64 to_step, u32 domain, const struct source *left,
		       struct vdev_span rows, struct vdev_span depth)
{
	bool kernels = left->matrix->form == VDEV_KERNELS;
	s64 run = kernels ? left->geometry->taps : S64_MAX, size = vdev_size_of(domain);

	for (s64 k = depth.first, end = k + depth.count, count; k < end; k += count) {
		struct block block = block_at(left, rows.first, k % run);

		count = min(end - k, run - k % run);
		block.start += k / run * left->geometry->kernel_step;
		load_block(to + (k - depth.first) * size, to_step, domain, &block, rows.count,
			   count);
	}
}

static void compute_slice(struct product_slice *slice, struct product_scratch *room)
{
	const struct source *left = &slice->sources[VDEV_LEFT];
	struct vdev_span rows = slice->rows, depth = slice->depth;
	u32 domain = slice->plan->domain;
	s64 step = round_up(depth.count * vdev_size_of(domain), ROW_SKEW) | ROW_SKEW;

	if (!depth.count) {
		compute_rows(slice, room, rows, room->left, 0);
	} else if (left->matrix->form == VDEV_PATCHES) {
		compute_patch_rows(slice, room, step);
	} else if (vdev_has_dense_rows(left->matrix, domain, depth.count)) {
		compute_rows(slice, room, rows, element(left, rows.first, depth.first),
			     left->matrix->row);
	} else {
		for (s64 end = rows.first + rows.count; rows.first < end;
		     rows.first += rows.count) {
			/* Whole strips where it can, since a short one is slow. */
			rows.count = next_rows(end - rows.first, VDEV_MAX_STAGED_ROWS);
			rows.count = min_t(s64, roundup(rows.count, VDEV_STRIP), end - rows.first);
			stage_left(room->left, step, domain, left, rows, depth);
			compute_rows(slice, room, rows, room->left, step);
		}
	}
}

static int blocked_slice(struct product_slice *slice, struct vdev_lane *lane,
			 struct vdev_scratch *scratch)
{
	const struct vdev_product *plan = slice->plan;
	struct product_scratch *room = scratch->mem;
	struct strip *strip = &slice->strip;
	struct vdev_split steps = vdev_split(slice->rows.count, VDEV_STRIP, plan->slice_rows);
	s64 block = lane->step / steps.parts, step = lane->step % steps.parts;
	struct vdev_span rows = vdev_part(&steps, step);

	slice->rows = (struct vdev_span){ slice->rows.first + rows.first, rows.count };
	slice->depth = vdev_part(&plan->depth, block);
	start_block(slice, block, plan->depth.parts);
	strip->columns = slice->columns.count;
	strip->depth = slice->depth.count;
	strip->out = plan->sums == VDEV_SUMS_IN_LANE ? (void *)lane->state : room->sums;
	strip->out_step = plan->sums == VDEV_SUMS_IN_Y ?
				  plan->matrices[VDEV_Y].row :
				  slice->columns.count * vdev_size_of(plan->domain);
	strip->epilogue.column_bias = column_bias(slice, (float *)room->bias);
	find_right(slice, scratch);
	aim_prefetch(slice, steps.total, rows.first);
	compute_slice(slice, room);
	return !slice->last || step < steps.parts - 1;
}

#endif
