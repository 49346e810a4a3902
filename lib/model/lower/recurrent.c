// SPDX-License-Identifier: MIT
/* RNN, GRU and LSTM, unrolled. The inputs of all times are multiplied at once. */
#include "lower.h"

/* The variants are their numbers of gates. */
enum {
	RNN = 1,
	GRU = 3,
	LSTM = 4
};
enum {
	FORWARD,
	REVERSE,
	BOTH
};
enum {
	X,
	W,
	R,
	B,
	LENGTHS,
	INITIAL_H,
	INITIAL_C,
	PEEPHOLES
};

/**
 * struct cell - one direction of a layer
 * @node: the layer.
 * @size: of the hidden state.
 * @functions: its activations.
 * @weights: for the hidden state, ready to multiply by.
 * @bias: for the hidden state, or NULL.
 * @peepholes: of an LSTM, or NULL.
 * @state: the hidden state, and the memory of an LSTM.
 */
struct cell {
	const struct node *node;
	int64_t size;
	struct activation functions[3];
	const struct value *weights;
	const struct value *bias;
	const struct value *peepholes;
	const struct value *state[2];
};

/* Each function that has the parameter takes the next number of its list, while any is left. */
static void take_parameter(const struct node *node, const char *name, size_t *taken, double *value)
{
	const Onnx__AttributeProto *list = node_attribute(node, name);

	if (list && *taken < list->n_floats)
		*value = list->floats[(*taken)++];
}

static void read_functions(struct cell *cell, unsigned int direction)
{
	const Onnx__AttributeProto *given = node_attribute(cell->node, "activations");
	unsigned int count = max(cell->node->variant - 1, 1);
	size_t alphas = 0, betas = 0;

	for (unsigned int at = 0; at < (direction + 1) * count; at++) {
		const char *name = at % count || count == 1 ? "Tanh" : "Sigmoid";
		struct activation *function = &cell->functions[at % count];

		if (given && at < given->n_strings)
			name = node_bytes_text(cell->node, given->strings[at]);
		*function = activation_find(cell->node, name);
		if (function->parameters > 0)
			take_parameter(cell->node, "activation_alpha", &alphas, &function->alpha);
		if (function->parameters > 1)
			take_parameter(cell->node, "activation_beta", &betas, &function->beta);
	}
}

static void check_recurrent(const struct node *node)
{
	read_functions(&(struct cell){ node }, 1);
}

static const struct value *gates(const struct cell *cell, const struct value *x, int64_t first,
				 int64_t count)
{
	return x ? ir_slice(x, x->rank - 1, first * cell->size, count * cell->size, 1) : NULL;
}

static const struct value *activate(const struct cell *cell, unsigned int function,
				    const struct value *x)
{
	double clip = node_real(cell->node, "clip", 0);

	return activation_apply(&cell->functions[function], clip > 0 ? ir_clip(x, -clip, clip) : x);
}

/* What @hidden gives some of the gates. */
static const struct value *recur(const struct cell *cell, const struct value *hidden, int64_t first,
				 int64_t count)
{
	const struct value *y = ir_matmul(hidden, gates(cell, cell->weights, first, count));

	return cell->bias ? ir_add(y, gates(cell, cell->bias, first, count)) : y;
}

static void step_gru(struct cell *cell, const struct value *input)
{
	const struct value *hidden = cell->state[0], *both, *reset, *fresh;

	both = activate(cell, 0, ir_add(recur(cell, hidden, 0, 2), gates(cell, input, 0, 2)));
	reset = gates(cell, both, 1, 1);
	if (node_int(cell->node, "linear_before_reset", 0))
		fresh = ir_mul(recur(cell, hidden, 2, 1), reset);
	else
		fresh = recur(cell, ir_mul(hidden, reset), 2, 1);
	fresh = activate(cell, 1, ir_add(fresh, gates(cell, input, 2, 1)));
	cell->state[0] = ir_add(fresh, ir_mul(gates(cell, both, 0, 1), ir_sub(hidden, fresh)));
}

/* One of the first three gates. Without peepholes, @all have been activated already. */
static const struct value *lstm_gate(const struct cell *cell, const struct value *all, int64_t gate)
{
	const struct value *x = gates(cell, all, gate, 1);

	if (!cell->peepholes)
		return x;
	return activate(cell, 0,
			ir_add(x, ir_mul(cell->state[1], gates(cell, cell->peepholes, gate, 1))));
}

static void step_lstm(struct cell *cell, const struct value *input)
{
	enum {
		INPUT,
		OUTPUT,
		FORGET,
		CANDIDATE
	};
	const struct value *all = ir_add(recur(cell, cell->state[0], 0, LSTM), input);
	const struct value *three = cell->peepholes ?
					    all :
					    activate(cell, 0, gates(cell, all, INPUT, CANDIDATE));
	const struct value *admit = lstm_gate(cell, three, INPUT);
	const struct value *keep = node_int(cell->node, "input_forget", 0) ?
					   ir_affine(admit, -1, 1) :
					   lstm_gate(cell, three, FORGET);

	cell->state[1] = ir_add(ir_mul(keep, cell->state[1]),
				ir_mul(admit, activate(cell, 1, gates(cell, all, CANDIDATE, 1))));
	cell->state[0] = ir_mul(lstm_gate(cell, three, OUTPUT),
				activation_apply(&cell->functions[2], cell->state[1]));
}

/* One time. A row whose sequence has ended keeps its state, and gives zeros. */
static const struct value *step(struct cell *cell, const struct value *input, int64_t time)
{
	const struct value *lengths = node_optional(cell->node, LENGTHS), *live;
	const struct value *old[] = { cell->state[0], cell->state[1] };

	if (cell->node->variant == LSTM)
		step_lstm(cell, input);
	else if (cell->node->variant == GRU)
		step_gru(cell, input);
	else
		cell->state[0] = activate(cell, 0, ir_add(recur(cell, old[0], 0, RNN), input));
	if (!lengths)
		return cell->state[0];
	live = ir_binary(VACCEL_BINARY_GT, ir_along(lengths, 0, 2), ir_int(input->ir, time));
	for (unsigned int i = 0; i < 2; i++)
		cell->state[i] = ir_select(live, cell->state[i], old[i]);
	return ir_select(live, cell->state[0], ir_real(input, 0));
}

static const struct value *for_direction(const struct node *node, size_t index, unsigned int rank,
					 unsigned int axis, unsigned int direction)
{
	if (!node_optional(node, index))
		return NULL;
	return ir_pick(node_ranked(node, index, rank, rank), axis, direction);
}

/* Run one direction over @x, which is time first. Returns the hidden states of all times. */
static const struct value *run(struct cell *cell, const struct value *x, unsigned int direction,
			       bool reverse)
{
	const struct node *node = cell->node;
	const struct value **hidden = ir_alloc(node->ir, x->dims[0], sizeof(*hidden));
	const struct value *bias = for_direction(node, B, 2, 0, direction);

	read_functions(cell, direction);
	cell->weights = ir_swap_last(ir_pick(node_ranked(node, R, 3, 3), 0, direction));
	cell->size = cell->weights->dims[0];
	cell->bias = gates(cell, bias, node->variant, node->variant);
	cell->peepholes = for_direction(node, PEEPHOLES, 2, 0, direction);
	for (unsigned int i = 0; i < 2; i++)
		cell->state[i] = ir_broadcast(
			for_direction(node, INITIAL_H + i, 3, !!node_int(node, "layout", 0), direction) ?:
				ir_real(x, 0),
			SHAPE(x->dims[1], cell->size));
	x = ir_matmul(x, ir_swap_last(ir_pick(node_ranked(node, W, 3, 3), 0, direction)));
	if (bias)
		x = ir_add(x, gates(cell, bias, 0, node->variant));
	for (int64_t i = 0; i < x->dims[0]; i++) {
		int64_t time = reverse ? x->dims[0] - 1 - i : i;

		hidden[time] = step(cell, ir_pick(x, 0, time), time);
	}
	return lower_stack(hidden, x->dims[0], 0);
}

static void lower_recurrent(struct node *node)
{
	unsigned int way = node_choice(node, "direction",
				       CHOICES("forward", "reverse", "bidirectional"));
	unsigned int count = way == BOTH ? 2 : 1;
	bool batch_first = node_int(node, "layout", 0);
	const struct value *x = ir_move_axis(node_ranked(node, X, 3, 3), batch_first, 0);
	const struct value *hidden[2], *last[2][2];

	if (!x->dims[0])
		node_refuse(node, "an empty sequence is not supported");
	for (unsigned int i = 0; i < count; i++) {
		struct cell cell = { node };

		hidden[i] = run(&cell, x, i, i || way == REVERSE);
		last[0][i] = cell.state[0];
		last[1][i] = cell.state[1];
	}
	node->out[0] = ir_move_axis(lower_stack(hidden, count, 1), 2, batch_first ? 0 : 2);
	for (unsigned int i = 0; i < 2; i++)
		node->out[1 + i] = lower_stack(last[i], count, batch_first);
}

#define COMMON "activation_alpha activation_beta activations clip direction hidden_size layout "

const struct lowering recurrent_lowerings[] = {
	{ "GRU", lower_recurrent, 6, COMMON "linear_before_reset", GRU, check_recurrent },
	{ "LSTM", lower_recurrent, 8, COMMON "input_forget", LSTM, check_recurrent },
	{ "RNN", lower_recurrent, 6, COMMON, RNN, check_recurrent },
	{},
};
