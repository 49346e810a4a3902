/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The slices of attention: some queries of one head, through one block of keys. */
#ifndef VDEV_PRODUCT_ATTENTION_H
#define VDEV_PRODUCT_ATTENTION_H

#include "dots.h"
#include "stage.h"

struct attention_scratch {
	u8 keys[VDEV_MAX_BLOCK * sizeof(u64)];
	u8 values[VDEV_MAX_BLOCK * sizeof(u64)];
	u8 queries[VDEV_STRIP * VDEV_MAX_HEAD_SIZE * sizeof(u64)];
	u8 scores[VDEV_STRIP * (VDEV_MAX_COLUMNS + 2 * VDEV_PANEL) * sizeof(u64)];
	u8 sums[VDEV_STRIP * VDEV_MAX_COLUMNS * sizeof(u64)];
	u8 mask[VDEV_STRIP][VDEV_MAX_COLUMNS * sizeof(u64)];
};

static_assert(sizeof(struct attention_scratch) <= VDEV_SCRATCH_SIZE, "too little scratch");

struct attention_slice {
	const struct vdev_attention_plan *plan;
	struct attention_scratch *room;
	struct source sources[VDEV_MATRICES];
	struct vdev_span queries, columns, keys;
	bool causal, first, last;
	struct strip scoring, weighing;
};

/* Make the mask of @query over the block of keys into terms to add to its scores. */
static void load_mask(const struct attention_slice *slice, void *row, s64 query)
{
	const struct source *mask = &slice->sources[VDEV_MASK];
	s64 count = slice->keys.count;
	u32 domain = slice->plan->domain;

	vec_load_row(row, domain, element(mask, query, slice->keys.first), mask->matrix->type,
		     mask->matrix->column, count);
	if (mask->matrix->type != VACCEL_TYPE_BOOL)
		return;
	for (s64 i = 0; i < count && domain == VACCEL_TYPE_F64; i++)
		((double *)row)[i] = ((double *)row)[i] ? 0 : -VDEV_INFINITY;
	for (s64 i = 0; i < count && domain == VACCEL_TYPE_F32; i += VEC_LANES)
		vec_store((float *)row + i, vec_select(vec_load((float *)row + i) == 0,
						       vec_splat(-VEC_INFINITY), vec_splat(0)));
}

/* Have the scores of @rows queries from @query on take in their mask, in whole vectors. */
static void add_mask(struct attention_slice *slice, s64 query, s64 rows)
{
	const struct source *mask = &slice->sources[VDEV_MASK];
	struct epilogue *epilogue = &slice->scoring.epilogue;
	s64 count = slice->keys.count;

	if (vdev_has_dense_rows(mask->matrix, slice->plan->domain, count) && !(count % VEC_LANES)) {
		epilogue->addend = element(mask, query, slice->keys.first);
		epilogue->addend_step = mask->matrix->row;
	} else if (mask->matrix->row) {
		for (s64 r = 0; r < rows; r++)
			load_mask(slice, slice->room->mask[r], query + r);
		epilogue->addend = slice->room->mask;
		epilogue->addend_step = sizeof(slice->room->mask[0]);
	} else if (!epilogue->addend) {
		load_mask(slice, slice->room->mask, query);
		epilogue->addend = slice->room->mask;
	}
}

/*
 * One step of a query's softmax, in two halves so that the rows of a strip overlap. The first
 * hides the scores from @seen up to @count, and returns the largest of the rest and the earlier
 * ones. A NaN is passed over there, and spoils the sum in the second.
 */
static double largest_score(void *row, u32 domain, s64 seen, s64 count, double earlier)
{
	vec_f32 top = vec_splat((float)earlier);

	if (domain == VACCEL_TYPE_F64) {
		double *scores = row;

		for (s64 i = 0; i < count; i++) {
			if (i >= seen)
				scores[i] = -VDEV_INFINITY;
			else if (scores[i] > earlier)
				earlier = scores[i];
		}
		return earlier;
	}
	for (s64 i = seen; i < round_up(count, VEC_LANES); i += VEC_LANES)
		vec_store((float *)row + i, vec_splat(-VEC_INFINITY));
	for (s64 i = 0; i < count; i += VEC_LANES)
		top = vec_max(vec_load((float *)row + i), top);
	return vec_max_lanes(top);
}

/* Turn the scores into weights on the scale of @largest, and return their sum. */
static double weigh(void *row, u32 domain, s64 count, double largest)
{
	vec_f32 sum = vec_splat(0);
	float shift = (float)largest;

	if (domain == VACCEL_TYPE_F64) {
		double *scores = row, total = 0;

		for (s64 i = 0; i < count; i++) {
			scores[i] = vdev_exp(scores[i] - largest);
			total += scores[i];
		}
		return total;
	}
	for (s64 i = 0; i < count; i += VEC_LANES) {
		vec_f32 weight = vec_exp_negative(vec_load((float *)row + i) - shift);

		vec_store((float *)row + i, weight);
		sum += weight;
	}
	return vec_sum_lanes(sum);
}

static void scale_row(void *row, u32 domain, s64 count, double factor)
{
	s64 i = 0;

	if (domain == VACCEL_TYPE_F64) {
		for (; i < count; i++)
			((double *)row)[i] *= factor;
		return;
	}
	for (; i + VEC_LANES <= count; i += VEC_LANES)
		vec_store((float *)row + i, vec_load((float *)row + i) * (float)factor);
	for (; i < count; i++)
		((float *)row)[i] *= (float)factor;
}

/* How many of the block's keys @query may see. */
static s64 keys_seen(const struct attention_slice *slice, s64 query)
{
	if (!slice->causal)
		return slice->keys.count;
	return clamp_t(s64, query + 1 - slice->keys.first, 0, slice->keys.count);
}

static void score_strip(struct attention_slice *slice, s64 query, s64 rows)
{
	const struct source *queries = &slice->sources[VDEV_QUERIES];
	struct strip *strip = &slice->scoring;
	u32 domain = slice->plan->domain;
	const void *left = slice->room->queries;
	s64 step = slice->plan->head_size * vdev_size_of(domain);

	if (step && vdev_has_dense_rows(queries->matrix, domain, slice->plan->head_size)) {
		left = element(queries, query, 0);
		step = queries->matrix->row;
	} else if (step) {
		struct block block = block_at(queries, query, 0);

		load_block(slice->room->queries, step, domain, &block, rows, strip->depth);
	}
	for (s64 r = 0; r < rows; r++)
		strip->left[r] = left + r * step;
	if (slice->sources[VDEV_MASK].matrix->type && slice->keys.count)
		add_mask(slice, query, rows);
	strip->rows = rows;
	strip->columns = keys_seen(slice, query + rows - 1);
	if (slice->plan->in_place) {
		multiply_by_dots(strip, &(struct dot_weights){ .type = VACCEL_TYPE_F32 },
				 (void *)slice->room->keys);
		return;
	}
	strip->columns = round_up(strip->columns, VEC_LANES);
	multiply_strip(strip, domain);
}

/* Take @rows queries from @query on through the block. Their sums are at slice->weighing.out. */
static void attend_strip(struct attention_slice *slice, s64 query, s64 rows,
			 struct vdev_softmax_state *states)
{
	const struct source *y = &slice->sources[VDEV_Y];
	struct strip *strip = &slice->weighing;
	s64 count = keys_seen(slice, query + rows - 1), columns = slice->columns.count;
	u32 domain = slice->plan->domain;
	double largest[VDEV_STRIP];

	score_strip(slice, query, rows);
	for (s64 r = 0; r < rows; r++)
		largest[r] = largest_score(slice->scoring.out + r * slice->scoring.out_step, domain,
					   keys_seen(slice, query + r), count,
					   slice->first ? -VDEV_INFINITY : states[r].max);
	for (s64 r = 0; r < rows; r++) {
		void *scores = slice->scoring.out + r * slice->scoring.out_step;
		double shift = largest[r] == -VDEV_INFINITY ? 0 : largest[r];
		double sum = weigh(scores, domain, count, shift);

		if (!slice->first) {
			double fade = states[r].max == shift ? 1 : vdev_exp(states[r].max - shift);

			scale_row(strip->out + r * strip->out_step, domain, columns, fade);
			sum += states[r].sum * fade;
		}
		states[r] = (struct vdev_softmax_state){ largest[r], sum };
		strip->left[r] = scores;
	}
	strip->rows = rows;
	strip->depth = count;
	strip->epilogue.addend = slice->first ? NULL : strip->out;
	strip->epilogue.addend_step = strip->out_step;
	multiply_strip(strip, domain);

	for (s64 r = 0; r < rows && slice->last; r++) {
		void *sums = strip->out + r * strip->out_step;

		/* A query that sees no key gives zeros. */
		scale_row(sums, domain, columns, states[r].sum ? 1 / states[r].sum : 0);
		if (slice->plan->sums != VDEV_SUMS_IN_Y)
			vec_store_row(sums, domain, element(y, query + r, slice->columns.first),
				      y->matrix->type, y->matrix->column, columns);
	}
}

/*
 * Leave out the keys at the end of the block that the mask hides from every query. A cache of keys
 * is mostly such room for later tokens, and for few queries, staging it is most of the work.
 */
static void drop_hidden_keys(struct attention_slice *slice)
{
	const struct vdev_attention_plan *plan = slice->plan;
	const struct vdev_matrix *mask = &plan->matrices[VDEV_MASK];
	float *terms = (float *)slice->room->mask[0];
	s64 needed = 0;

	if (!mask->type || !slice->keys.count || plan->domain != VACCEL_TYPE_F32 ||
	    plan->queries.parts > 1 || plan->queries.total > VDEV_STRIP)
		return;
	for (s64 query = 0; query < (mask->row ? plan->queries.total : 1); query++) {
		s64 end = slice->keys.count;

		load_mask(slice, terms, query);
		while (end > needed && terms[end - 1] == -VEC_INFINITY)
			end--;
		needed = end;
	}
	slice->keys.count = min(round_up(needed, VDEV_PANEL), slice->keys.count);
}

/* Make panels of the block's keys and values, unless the last slice left them. */
static void stage_block(struct attention_slice *slice, struct vdev_scratch *scratch, s64 head)
{
	const struct vdev_attention_plan *plan = slice->plan;
	struct destination keys = panel_room(slice->room->keys, plan->domain, plan->head_size);
	struct destination values = panel_room(slice->room->values, plan->domain,
					       slice->keys.count);

	if (plan->in_place) {
		slice->scoring.right = rows_in_place(&slice->sources[VDEV_KEYS], slice->keys.first,
						     0);
		slice->weighing.right = panels_in_place(&slice->sources[VDEV_VALUES],
							slice->columns.first, slice->keys.first);
		return;
	}
	slice->scoring.right = panels_of(keys);
	slice->weighing.right = panels_of(values);
	if (!slice->keys.count || holds(scratch, head, slice->columns, slice->keys.first))
		return;
	stage_plain(keys, &slice->sources[VDEV_KEYS], slice->keys,
		    (struct vdev_span){ 0, plan->head_size });
	stage_plain(values, &slice->sources[VDEV_VALUES], slice->columns, slice->keys);
}

int VEC_NAME(vdev_attention_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				   struct vdev_scratch *scratch)
{
	const struct vdev_attention_plan *plan = VDEV_AS(const struct vdev_attention_plan,
							 work->plan);
	s64 part = lane->tile / plan->queries.parts, head = part / plan->columns.parts;
	s64 size = vdev_size_of(plan->domain), end;
	struct vdev_softmax_state *states = (struct vdev_softmax_state *)lane->state;
	struct attention_slice slice = {
		.plan = plan,
		.room = scratch->mem,
		.queries = vdev_part(&plan->queries, lane->tile % plan->queries.parts),
		.columns = vdev_part(&plan->columns, part % plan->columns.parts),
		.keys = vdev_part(&plan->keys, lane->step),
		.causal = work->op.flags & VACCEL_ATTENTION_F_CAUSAL,
		.first = !lane->step,
		.scoring = { .depth = plan->head_size, .epilogue.alpha = work->op.attention.scale },
		.weighing.epilogue.alpha = VDEV_ONE,
	};
	void *sums = slice.room->sums;

	for (unsigned int i = 0; i < VDEV_MATRICES; i++)
		slice.sources[i] = source_of(work, &plan->matrices[i], &plan->batch, head);
	end = slice.keys.first + slice.keys.count;
	slice.last = end == plan->keys.total ||
		     (slice.causal && end >= slice.queries.first + slice.queries.count);
	drop_hidden_keys(&slice);
	stage_block(&slice, scratch, head);
	prefetch_nothing(&slice.scoring);
	prefetch_nothing(&slice.weighing);
	slice.scoring.out = slice.room->scores;
	slice.scoring.out_step = (round_up(slice.keys.count, VDEV_PANEL) + 2 * VDEV_PANEL) * size;
	slice.weighing.columns = slice.columns.count;
	slice.weighing.out_step = slice.columns.count * size;
	if (plan->sums == VDEV_SUMS_IN_Y) {
		sums = element(&slice.sources[VDEV_Y], slice.queries.first, slice.columns.first);
		slice.weighing.out_step = plan->matrices[VDEV_Y].row;
	} else if (plan->sums == VDEV_SUMS_IN_LANE) {
		sums = states + slice.queries.count;
	}

	for (s64 row = 0, rows; row < slice.queries.count; row += rows) {
		rows = next_rows(slice.queries.count - row, VDEV_STRIP);
		slice.weighing.out = sums;
		if (plan->sums != VDEV_SUMS_IN_SCRATCH)
			slice.weighing.out += row * slice.weighing.out_step;
		/* With one block of keys, no state outlives its strip. */
		attend_strip(&slice, slice.queries.first + row, rows,
			     plan->keys.parts > 1 ? states + row : states);
	}
	return !slice.last;
}

#endif
