// SPDX-License-Identifier: MIT
/* Operators that count equal items. They sort and search on the host, so they read their input. */
#include <stdlib.h>

#include "lower.h"

/* A run of numbers, and where it came from. */
struct item {
	const int64_t *keys;
	int64_t length;
	int64_t place;
};

static int compare_keys(const void *left, const void *right)
{
	const struct item *a = left, *b = right;

	if (a->length != b->length)
		return a->length < b->length ? -1 : 1;
	for (int64_t i = 0; i < a->length; i++)
		if (a->keys[i] != b->keys[i])
			return a->keys[i] < b->keys[i] ? -1 : 1;
	return 0;
}

static int compare_places(const void *left, const void *right)
{
	const struct item *a = left, *b = right;

	return (a->place > b->place) - (a->place < b->place);
}

static int compare_items(const void *a, const void *b)
{
	return compare_keys(a, b) ?: compare_places(a, b);
}

/* Integers that are in the same order as the elements of @x. */
static const int64_t *read_keys(const struct value *x)
{
	int64_t *keys = ir_alloc(x->ir, ir_elements(x), sizeof(*keys));
	bool real = ir_is_float(x->type), high = x->type == VACCEL_TYPE_U64;

	ir_read(x, real ? VACCEL_TYPE_F64 : high ? VACCEL_TYPE_U64 : VACCEL_TYPE_I64, keys);
	for (int64_t i = 0; i < ir_elements(x); i++) {
		if (high)
			keys[i] ^= INT64_MIN;
		else if (real && keys[i] < 0)
			keys[i] = INT64_MIN - keys[i];
	}
	return keys;
}

static const struct value *vector(struct ir *ir, int64_t count, const int64_t *elements)
{
	return ir_literal(ir, VACCEL_TYPE_I64, SHAPE(count), elements);
}

static void lower_unique(struct node *node)
{
	const struct value *x = node_attribute(node, "axis") ? node_input(node, 0) :
							       ir_flatten(node_input(node, 0));
	unsigned int axis = node_axis(node, 0, x->rank);
	const struct value *rows = ir_move_axis(x, axis, 0);
	int64_t count = rows->dims[0], length = ir_span(rows, 1, rows->rank), distinct = 0;
	struct item *items = ir_alloc(node->ir, 2 * count, sizeof(*items)), *firsts = items + count;
	int64_t *places = ir_alloc(node->ir, 3 * count, sizeof(*places));
	int64_t *inverse = places + count, *counts = inverse + count;
	const int64_t *keys = read_keys(rows);

	for (int64_t i = 0; i < count; i++)
		items[i] = (struct item){ keys + i * length, length, i };
	qsort(items, count, sizeof(*items), compare_items);
	/* For now, the inverse gives each item the place of the first that equals it. */
	for (int64_t i = 0; i < count; i++) {
		if (!i || compare_keys(&items[i - 1], &items[i]))
			firsts[distinct++] = items[i];
		inverse[items[i].place] = firsts[distinct - 1].place;
	}
	if (!node_int(node, "sorted", 1))
		qsort(firsts, distinct, sizeof(*firsts), compare_places);
	for (int64_t i = 0; i < distinct; i++) {
		places[i] = firsts[i].place;
		items[places[i]].place = i;
	}
	for (int64_t i = 0; i < count; i++) {
		inverse[i] = items[inverse[i]].place;
		counts[inverse[i]]++;
	}
	node->out[1] = vector(node->ir, distinct, places);
	node->out[2] = vector(node->ir, count, inverse);
	node->out[3] = vector(node->ir, distinct, counts);
	node->out[0] = ir_take(x, node->out[1], axis);
}

/**
 * struct vocabulary - the n-grams that TfIdfVectorizer looks for
 * @grams: sorted. The place of each is its column in the result.
 * @count: of those.
 * @longest: the largest n.
 * @columns: in the result.
 */
struct vocabulary {
	struct item *grams;
	size_t count;
	int64_t longest;
	int64_t columns;
};

static struct vocabulary read_vocabulary(const struct node *node)
{
	struct ints pool = node_ints(node, "pool_int64s"), starts = node_ints(node, "ngram_counts");
	struct ints columns = node_ints(node, "ngram_indexes");
	struct vocabulary known = { ir_alloc(node->ir, columns.count, sizeof(*known.grams)) };

	for (size_t n = 1; n <= starts.count; n++) {
		size_t at = starts.at[n - 1],
		       end = n < starts.count ? (size_t)starts.at[n] : pool.count;

		if (at > end || end > pool.count || (end - at) % n ||
		    (end - at) / n > columns.count - known.count)
			node_invalid(node, "ngram_counts does not fit its pool and its indexes");
		for (; at < end; at += n, known.count++)
			known.grams[known.count] = (struct item){ pool.at + at, n,
								  columns.at[known.count] };
	}
	for (size_t i = 0; i < columns.count; i++) {
		if (columns.at[i] < 0 || columns.at[i] >= SHAPE_MAX_ELEMENTS)
			node_invalid(node, "one of ngram_indexes is out of range");
		known.columns = max(known.columns, columns.at[i] + 1);
	}
	known.longest = min_t(int64_t, starts.count, node_int(node, "max_gram_length", 0));
	qsort(known.grams, known.count, sizeof(*known.grams), compare_keys);
	return known;
}

/* Count the n-grams of one length whose tokens are @step apart. @keys has room for one. */
static void count_grams(const struct vocabulary *known, struct item text, int64_t n, int64_t step,
			int64_t *keys, float *counts)
{
	for (int64_t start = 0; start + (n - 1) * step < text.length; start++) {
		const struct item *found;

		for (int64_t i = 0; i < n; i++)
			keys[i] = text.keys[start + i * step];
		found = bsearch(&(struct item){ keys, n }, known->grams, known->count,
				sizeof(*known->grams), compare_keys);
		if (found)
			counts[found->place]++;
	}
}

static void lower_tf_idf(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 1, 2), *y;
	const Onnx__AttributeProto *weights = node_attribute(node, "weights");
	unsigned int mode = node_choice(node, "mode", CHOICES("TF", "IDF", "TFIDF"));
	const struct vocabulary known = read_vocabulary(node);
	int64_t length = x->dims[x->rank - 1], rows = length ? ir_span(x, 0, x->rank - 1) : 0;
	int64_t skips = min(node_int(node, "max_skip_count", 0), length);
	int64_t *keys = ir_alloc(node->ir, max(known.longest, 1L), sizeof(*keys));
	const int64_t *tokens = ir_read_ints(x).at;
	struct shape shape = x->shape;
	float *counts;

	shape.dims[shape.rank - 1] = known.columns;
	counts = ir_alloc(node->ir, ir_count(node->ir, shape), sizeof(*counts));
	for (int64_t row = 0; row < rows; row++)
		for (int64_t n = max(node_int(node, "min_gram_length", 1), 1L); n <= known.longest;
		     n++)
			for (int64_t skip = 0; skip <= (n > 1 ? skips : 0); skip++)
				count_grams(&known, (struct item){ tokens + row * length, length },
					    n, skip + 1, keys, counts + row * known.columns);
	y = ir_literal(node->ir, VACCEL_TYPE_F32, shape, counts);
	if (mode == 1)
		y = ir_clip(y, 0, 1);
	if (mode && weights)
		y = ir_mul(y, ir_literal(node->ir, VACCEL_TYPE_F32, SHAPE(weights->n_floats),
					 weights->floats));
	node->out[0] = y;
}

const struct lowering count_lowerings[] = {
	{ "TfIdfVectorizer", lower_tf_idf, 1,
	  "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
	  "pool_int64s weights" },
	{ "Unique", lower_unique, 1, "axis sorted" },
	{},
};
