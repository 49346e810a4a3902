// SPDX-License-Identifier: MIT
/* Matrix products. What is added to them afterwards is fused by a pass. */
#include <ctype.h>

#include "lower.h"

/* As in NumPy, a vector is a row on the left and a column on the right, and that axis is dropped. */
static const struct value *as_matrix(const struct value *x, unsigned int axis)
{
	return x->rank == 1 ? ir_unsqueeze(x, axis) : x;
}

static const struct value *drop_vector_axes(const struct value *y, const struct value *a,
					    const struct value *b)
{
	if (a->rank == 1)
		y = ir_pick(y, y->rank - 2, 0);
	return b->rank == 1 ? ir_pick(y, y->rank - 1, 0) : y;
}

const struct value *lower_integer_product(struct quantized a, struct quantized b)
{
	const struct value *left = a.integers, *right = b.integers;

	a.integers = as_matrix(left, 0);
	b.integers = as_matrix(right, 1);
	return drop_vector_axes(ir_integer_matmul(&a, &b), left, right);
}

const struct value *lower_matrix_product(const struct value *a, const struct value *b)
{
	struct quantized factors[2];

	if (b->rank == 2 && lower_finds_integers(a, b, 1, factors))
		return lower_integer_product(factors[0], factors[1]);
	return drop_vector_axes(ir_matmul(as_matrix(a, 0), as_matrix(b, 1)), a, b);
}

static void lower_matmul(struct node *node)
{
	node->out[0] = lower_matrix_product(node_input(node, 0), node_input(node, 1));
}

const struct value *lower_scaled(const struct value *x, double scale)
{
	return scale == 1 ? x : ir_mul(x, ir_real(x, scale));
}

static void lower_gemm(struct node *node)
{
	const struct value *a = node_ranked(node, 0, 1, VACCEL_MAX_RANK);
	const struct value *b = node_ranked(node, 1, 2, 2);
	const struct value *c = node_optional(node, 2), *y;
	double beta = node_real(node, "beta", 1);

	y = lower_matrix_product(node_int(node, "transA", 0) && a->rank > 1 ? ir_swap_last(a) : a,
				 node_int(node, "transB", 0) ? ir_swap_last(b) : b);
	y = lower_scaled(y, node_real(node, "alpha", 1));
	node->out[0] = c && beta != 0 ? ir_add(y, ir_broadcast(lower_scaled(c, beta), y->shape)) :
					y;
}

/*
 * Einsum. Every axis has a label: a letter, or for the axes of an ellipsis a digit that counts
 * from its end. Terms are multiplied two at a time, as batches of matrices.
 */
#define LABELS_SIZE (2 * VACCEL_MAX_RANK + 1)

struct term {
	const struct value *x;
	char labels[LABELS_SIZE];
};

/* Spell out a term that has @rank axes. Returns how many of them its ellipsis covers. */
static size_t spell(const struct node *node, const char *text, size_t rank, char *labels)
{
	const char *dots = strstr(text, "...");
	size_t letters = strlen(text) - (dots ? 3 : 0);

	if (rank > VACCEL_MAX_RANK || (dots ? letters > rank : letters != rank))
		node_invalid(node, "\"%s\" does not name %zu axes", text, rank);
	for (; *text; text++) {
		if (text == dots) {
			for (size_t i = rank - letters; i--;)
				*labels++ = '0' + i;
			text += 2;
		} else if (isalpha((unsigned char)*text)) {
			*labels++ = *text;
		} else {
			node_invalid(node, "'%c' cannot name an axis", *text);
		}
	}
	*labels = 0;
	return rank - letters;
}

static void drop_axis(struct term *term, unsigned int axis)
{
	term->x = ir_pick(term->x, axis, 0);
	memmove(term->labels + axis, term->labels + axis + 1, LABELS_SIZE - axis - 1);
}

/* Take the diagonal of repeated labels, and sum over the labels that are not @needed. */
static void simplify(const struct node *node, struct term *term, const char *needed)
{
	for (unsigned int i = term->x->rank; i--;) {
		unsigned int first = strchr(term->labels, term->labels[i]) - term->labels;
		struct value *diagonal = ir_view(term->x);

		if (first != i) {
			if (diagonal->dims[first] != diagonal->dims[i])
				node_invalid(node, "axes '%c' differ in size", term->labels[i]);
			diagonal->strides[first] += diagonal->strides[i];
			diagonal->dims[i] = 1;
			term->x = diagonal;
			drop_axis(term, i);
		} else if (!strchr(needed, term->labels[i])) {
			term->x = ir_reduce(VACCEL_REDUCE_SUM, term->x, BIT(i));
			drop_axis(term, i);
		}
	}
}

/* The term with exactly these labels, which are all its own, in this order. */
static const struct value *arrange(const struct term *term, const char *labels)
{
	unsigned int order[VACCEL_MAX_RANK] = {};

	for (unsigned int i = 0; i < term->x->rank; i++)
		order[i] = strchr(term->labels, labels[i]) - term->labels;
	return ir_permute(term->x, order);
}

/* Append the @labels that are in @set, or with !@member those that are not. Returns the end. */
static char *pick_labels(char *to, const char *labels, const char *set, bool member)
{
	for (; *labels; labels++)
		if (!!strchr(set, *labels) == member)
			*to++ = *labels;
	*to = 0;
	return to;
}

/* The term as a batch of matrices whose rows are its own axes, and whose columns are summed. */
static const struct value *as_matrices(const struct term *term, const char *batch, const char *own,
				       const char *summed, struct shape *own_shape)
{
	unsigned int from = strlen(batch), to = from + strlen(own);
	struct ir *ir = term->x->ir;
	struct shape shape = {};
	char labels[LABELS_SIZE];
	const struct value *x;

	stpcpy(stpcpy(stpcpy(labels, batch), own), summed);
	x = arrange(term, labels);
	ir_extend(ir, own_shape, x->shape, from, to);
	ir_extend(ir, &shape, x->shape, 0, from);
	ir_extend(ir, &shape, SHAPE(ir_span(x, from, to), ir_span(x, to, x->rank)), 0, 2);
	return ir_reshape(x, shape);
}

static struct term contract(const struct term *a, const struct term *b, const char *needed)
{
	char shared[LABELS_SIZE], batch[LABELS_SIZE], summed[LABELS_SIZE];
	char rows[LABELS_SIZE], columns[LABELS_SIZE];
	struct shape own = {}, shape = {};
	const struct value *left, *y;
	struct term result;

	pick_labels(shared, a->labels, b->labels, true);
	pick_labels(batch, shared, needed, true);
	pick_labels(summed, shared, needed, false);
	pick_labels(rows, a->labels, shared, false);
	pick_labels(columns, b->labels, shared, false);
	left = as_matrices(a, batch, rows, summed, &own);
	y = ir_matmul(left, ir_swap_last(as_matrices(b, batch, columns, summed, &own)));
	ir_extend(y->ir, &shape, y->shape, 0, y->rank - 2);
	ir_extend(y->ir, &shape, own, 0, own.rank);
	result.x = ir_reshape(y, shape);
	stpcpy(stpcpy(stpcpy(result.labels, batch), rows), columns);
	return result;
}

/* Without "->", the result has the ellipsis, and then the letters that come once, in order. */
static void spell_result(const struct node *node, const char *text, size_t broadcast,
			 const char *all, char *labels)
{
	char implied[3 + 52 + 1] = "...", *end = implied + 3;

	for (int c = 'A'; c <= 'z'; c++)
		if (isalpha(c) && strchr(all, c) && strchr(all, c) == strrchr(all, c))
			*end++ = c;
	text = text ?: implied;
	spell(node, text, strstr(text, "...") ? strlen(text) - 3 + broadcast : strlen(text),
	      labels);
	for (const char *label = labels; *label; label++)
		if (!strchr(all, *label) || strchr(label + 1, *label))
			node_invalid(node, "the result cannot have axis '%c'", *label);
}

static void lower_einsum(struct node *node)
{
	const char *equation = node_text(node, "equation", "");
	char *text = ir_alloc(node->ir, 1, strlen(equation) + 1), *arrow, result[LABELS_SIZE];
	char *all = ir_alloc(node->ir, node->inputs + 2, LABELS_SIZE), *end = all;
	struct term *terms = ir_alloc(node->ir, node->inputs, sizeof(*terms));
	size_t broadcast = 0;

	node_input(node, 0);
	pick_labels(text, equation, " ", false);
	arrow = strstr(text, "->");
	if (arrow)
		*arrow = 0;
	for (size_t i = 0; i < node->inputs; i++) {
		const char *part = strsep(&text, ",");

		if (!part || !text != (i == node->inputs - 1))
			node_invalid(node, "\"%s\" is not for %zu inputs", equation, node->inputs);
		terms[i].x = node_input(node, i);
		broadcast = max(broadcast, spell(node, part, terms[i].x->rank, terms[i].labels));
		end = stpcpy(end, terms[i].labels);
	}
	spell_result(node, arrow ? arrow + 2 : NULL, broadcast, all, result);
	end = stpcpy(end, result);

	/* What is left of @all is the labels of the later terms and of the result. */
	all += strlen(terms[0].labels);
	simplify(node, &terms[0], all);
	for (size_t i = 1; i < node->inputs; i++) {
		all += strlen(terms[i].labels);
		stpcpy(end, terms[0].labels);
		simplify(node, &terms[i], all);
		*end = 0;
		terms[0] = contract(&terms[0], &terms[i], all);
	}
	node->out[0] = arrange(&terms[0], result);
}

const struct lowering product_lowerings[] = {
	{ "Einsum", lower_einsum, 64, "equation" },
	{ "Gemm", lower_gemm, 3, "alpha beta transA transB broadcast" },
	{ "MatMul", lower_matmul, 2, "" },
	{},
};
