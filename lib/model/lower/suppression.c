// SPDX-License-Identifier: MIT
/* NonMaxSuppression. How many boxes stay is a shape, so they are chosen on the host. */
#include <math.h>
#include <stdlib.h>

#include "lower.h"

struct box {
	float low[2];
	float high[2];
};

struct candidate {
	float score;
	int64_t box;
};

/**
 * struct suppressor - one node's choice
 * @boxes: of all images.
 * @count: boxes in an image.
 * @most: to keep of a class in an image.
 * @overlap: a box goes if its intersection over union with a better one is above this.
 * @has_least: there is a threshold for scores.
 * @least: that threshold.
 * @candidates: room for @count.
 */
struct suppressor {
	const struct box *boxes;
	int64_t count;
	int64_t most;
	float overlap;
	bool has_least;
	float least;
	struct candidate *candidates;
};

static const struct box *read_boxes(const struct value *x, bool centred)
{
	struct box *boxes = ir_alloc(x->ir, ir_span(x, 0, 2), sizeof(*boxes));

	ir_read(x, VACCEL_TYPE_F32, boxes);
	for (struct box *box = boxes; box < boxes + ir_span(x, 0, 2); box++) {
		for (int i = 0; i < 2; i++) {
			float first = box->low[i], second = box->high[i];

			box->low[i] = centred ? first - second / 2 : fminf(first, second);
			box->high[i] = centred ? first + second / 2 : fmaxf(first, second);
		}
	}
	return boxes;
}

static float area(const struct box *box)
{
	return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

static bool overlaps(const struct box *a, const struct box *b, float limit)
{
	float common = 1;

	for (int i = 0; i < 2; i++)
		common *= max(min(a->high[i], b->high[i]) - max(a->low[i], b->low[i]), 0.0F);
	return common > 0 && common / (area(a) + area(b) - common) > limit;
}

static int best_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (a->score < b->score) - (a->score > b->score) ?: a->box < b->box ? -1 : 1;
}

/* For one class of one image: move those that stay to the front, and return how many they are. */
static int64_t suppress(const struct suppressor *with, int64_t image, const float *scores)
{
	const struct box *boxes = with->boxes + image * with->count;
	struct candidate *candidates = with->candidates;
	int64_t count = 0, kept = 0;

	for (int64_t i = 0; i < with->count; i++)
		if (with->has_least ? scores[i] > with->least : !isnan(scores[i]))
			candidates[count++] = (struct candidate){ scores[i], i };
	qsort(candidates, count, sizeof(*candidates), best_first);
	for (int64_t i = 0; i < count && kept < with->most; i++) {
		int64_t better = 0;

		while (better < kept && !overlaps(&boxes[candidates[better].box],
						  &boxes[candidates[i].box], with->overlap))
			better++;
		if (better == kept)
			candidates[kept++] = candidates[i];
	}
	return kept;
}

static void lower_non_max_suppression(struct node *node)
{
	const struct value *boxes = node_ranked(node, 0, 3, 3),
			   *scores = node_ranked(node, 1, 3, 3);
	const struct value *most = node_optional(node, 2), *overlap = node_optional(node, 3);
	const struct value *least = node_optional(node, 4);
	struct suppressor with = {
		.count = boxes->dims[1],
		.most = most ? clamp_t(int64_t, ir_read_int(most), 0, boxes->dims[1]) : 0,
		.overlap = overlap ? ir_read_real(overlap) : 0,
		.has_least = least,
		.least = least ? ir_read_real(least) : 0,
	};
	int64_t lists = with.most ? ir_span(scores, 0, 2) : 0, rows = 0, (*chosen)[3];
	float *all = ir_alloc(node->ir, ir_elements(scores), sizeof(*all));

	if (!shape_equal(boxes->shape, SHAPE(scores->dims[0], scores->dims[2], 4)))
		node_invalid(node, "boxes of %s do not fit scores of %s", shape_text(boxes->shape),
			     shape_text(scores->shape));
	with.boxes = read_boxes(boxes, node_int(node, "center_point_box", 0));
	with.candidates = ir_alloc(node->ir, with.count, sizeof(*with.candidates));
	chosen = ir_alloc(node->ir, lists * with.most, sizeof(*chosen));
	ir_read(scores, VACCEL_TYPE_F32, all);
	for (int64_t list = 0; list < lists; list++) {
		int64_t image = list / scores->dims[1];
		int64_t kept = suppress(&with, image, all + list * with.count);

		for (int64_t i = 0; i < kept; i++, rows++) {
			chosen[rows][0] = image;
			chosen[rows][1] = list % scores->dims[1];
			chosen[rows][2] = with.candidates[i].box;
		}
	}
	node->out[0] = ir_literal(node->ir, VACCEL_TYPE_I64, SHAPE(rows, 3), chosen);
}

const struct lowering suppression_lowerings[] = {
	{ "NonMaxSuppression", lower_non_max_suppression, 5, "center_point_box" },
	{},
};
