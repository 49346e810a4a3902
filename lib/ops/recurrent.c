// SPDX-License-Identifier: MIT
/*
 * LSTM and GRU layers, and their gradients.
 *
 * Only the product with the hidden weights, and the cell's arithmetic, must wait for the step
 * before. All else is done for the whole sequence at once: the product with the input weights, the
 * slopes of the gates, and the gradients of the input and the weights.
 *
 * In the formulas, h and c are the state before a step, h' and c' that after it, s is the sigmoid,
 * and a gate's name also stands for its sum before the activation:
 *
 *	LSTM: i, f, o = s(i, f, o)   g = tanh(g)   c' = f c + i g   h' = o tanh(c')
 *	GRU:  r, z = s(r, z)   p = r m   n = tanh(n + p)   q = z (h - n)   h' = n + q
 *
 * The GRU's m is the hidden state's part of the candidate, and n starts as the input's.
 */
#include "device/compute/compute.h"
#include "ops.h"

/* Where each gate lies in a row, and each of a GRU's two terms. */
enum {
	LSTM_I,
	LSTM_F,
	LSTM_G,
	LSTM_O,
	LSTM_GATES
};
enum {
	GRU_R,
	GRU_Z,
	GRU_N,
	GRU_GATES
};
enum {
	TERM_P,
	TERM_Q,
	TERMS
};

/* With fewer rows than this in all the steps, packing the weights costs more than it saves. */
#define PACKED_ROWS 32
/* From this many, a weight's gradient is faster as its transpose, which is then copied. */
#define TRANSPOSED_ROWS 512

/**
 * struct sequence - a layer at work. Tensors of rank 3 are steps by batch by columns.
 * @b: the builder.
 * @layer: the caller's, checked, with zeros in the tensors that are absent.
 * @x: the input.
 * @type: of all intermediate values.
 * @is_lstm: or else it is a GRU.
 * @steps: of @x.
 * @batch: of @x.
 * @units: of the hidden state.
 * @width: the units of all the gates.
 * @gates: after their activations. This and the rest are what is saved for the gradient.
 * @before: h. It shares all but one step with @after.
 * @after: h'.
 * @cell_before: an LSTM's c.
 * @cell_after: its c', which is shared likewise.
 * @squashed: its tanh(c').
 * @terms: a GRU's p and q.
 */
struct sequence {
	struct vaccel_builder *b;
	struct vaccel_recurrent layer;
	struct vaccel_tensor x;
	enum vaccel_type type;
	bool is_lstm;
	int64_t steps, batch, units, width;
	struct vaccel_tensor gates, before, after, cell_before, cell_after, squashed, terms;
};

/* An input that must have @shape, unless it is absent. */
static struct vaccel_tensor shaped(struct vaccel_builder *b, const struct vaccel_tensor *tensor,
				   struct vaccel_tensor shape, const char *name)
{
	struct vaccel_tensor x = vop_optional(b, tensor);

	if (x.type && (!vop_same_shape(x, shape) || x.type < VACCEL_TYPE_F16))
		vop_fail(b, -EINVAL, "a recurrent layer's %s has the wrong shape or type", name);
	return x;
}

static struct vaccel_tensor shape_of_state(const struct sequence *s)
{
	return VOP_SHAPE(s->batch, s->units);
}

static void check_tensors(struct sequence *s)
{
	struct vaccel_recurrent *layer = &s->layer;
	struct vaccel_builder *b = s->b;

	vop_input(b, &layer->input_weights);
	vop_input(b, &layer->hidden_weights);
	if (s->is_lstm != vop_has(&layer->cell))
		vop_fail(b, -EINVAL, "an LSTM needs a cell, and a GRU has none");
	shaped(b, &layer->hidden, shape_of_state(s), "hidden state");
	layer->cell = shaped(b, &layer->cell, shape_of_state(s), "cell");
	shaped(b, &layer->input_weights, VOP_SHAPE(s->width, s->x.dims[2]), "input weight");
	shaped(b, &layer->hidden_weights, VOP_SHAPE(s->width, s->units), "hidden weight");
	layer->input_bias = shaped(b, &layer->input_bias, VOP_SHAPE(s->width), "input bias");
	layer->hidden_bias = shaped(b, &layer->hidden_bias, VOP_SHAPE(s->width), "hidden bias");
}

/* Check the arguments, and fill in all but what is saved. Returns false if the builder failed. */
static bool start(struct sequence *s, struct vaccel_builder *b, const struct vaccel_tensor *x,
		  const struct vaccel_recurrent *layer)
{
	int64_t bound;

	*s = (struct sequence){ .b = b, .x = vop_input(b, x) };
	if (!vop_has_options(b, layer))
		return false;
	if (layer->kind > VACCEL_RECURRENT_GRU || layer->flags & ~VACCEL_RECURRENT_F_REVERSE)
		vop_fail(b, -EINVAL, "a recurrent layer's kind or flags are unknown");
	if (s->x.rank != 3 || s->x.type < VACCEL_TYPE_F16 || vop_input(b, &layer->hidden).rank != 2)
		vop_fail(b, -EINVAL, "a recurrent layer takes floats of rank 3, and a state of 2");
	if (b->error)
		return false;
	s->layer = *layer;
	s->type = vop_wide(s->x.type);
	s->is_lstm = layer->kind == VACCEL_RECURRENT_LSTM;
	s->steps = s->x.dims[0];
	s->batch = s->x.dims[1];
	s->units = layer->hidden.dims[1];
	s->width = s->units * (s->is_lstm ? LSTM_GATES : GRU_GATES);
	check_tensors(s);
	if (!vaccel_tensor_elements(&s->x) || !s->units)
		vop_fail(b, -EOPNOTSUPP, "a recurrent layer cannot have an empty axis");
	if (check_mul_overflow(s->steps * s->batch, s->width, &bound) || bound > INT64_MAX / 256)
		vop_fail(b, -EINVAL, "a recurrent layer has too many elements");
	return !b->error;
}

/* From one row of gates to the next. At a multiple of 1 KiB, rows would share few cache sets. */
static int64_t pitch_of(const struct sequence *s)
{
	return s->width % 256 ? s->width : s->width + 16;
}

/* The length of the saved vector. For @kept, see lay_out(). */
static int64_t saved_size(const struct sequence *s, int64_t kept)
{
	int64_t states = s->steps + 1 + (s->is_lstm ? (kept + 1) + kept : TERMS * kept);

	return s->batch * (s->steps * pitch_of(s) + states * s->units);
}

/* Take @steps matrices of @columns from the front of the vector @rest. */
static struct vaccel_tensor carve(const struct sequence *s, struct vaccel_tensor *rest,
				  int64_t steps, int64_t columns)
{
	int64_t count = steps * s->batch * columns;
	struct vaccel_tensor front = vop_slice(s->b, *rest, 0, 0, count, 1);

	*rest = vop_slice(s->b, *rest, 0, count, rest->dims[0] - count, 1);
	return vop_view(s->b, front, VOP_SHAPE(steps, s->batch, columns));
}

/*
 * Divide up the vector @saved. @kept is the number of steps; or with no gradient to come it is 1,
 * and all the steps share one place for their cells and terms.
 */
static void lay_out(struct sequence *s, struct vaccel_tensor saved, int64_t kept)
{
	bool reverse = s->layer.flags & VACCEL_RECURRENT_F_REVERSE;
	struct vaccel_builder *b = s->b;
	struct vaccel_tensor states, cells;

	if (!vop_same_shape(saved, VOP_SHAPE(saved_size(s, kept))) || saved.type != s->type ||
	    saved.strides[0] != 1)
		vop_fail(b, -EINVAL, "a recurrent layer saves a dense vector of %lld %s",
			 (s64)saved_size(s, kept), vaccel_type_name(s->type));
	s->gates = vop_slice(b, carve(s, &saved, s->steps, pitch_of(s)), 2, 0, s->width, 1);
	states = carve(s, &saved, s->steps + 1, s->units);
	s->before = vop_slice(b, states, 0, reverse, s->steps, 1);
	s->after = vop_slice(b, states, 0, !reverse, s->steps, 1);
	if (!s->is_lstm) {
		s->terms = vop_broadcast(b, carve(s, &saved, kept, TERMS * s->units),
					 VOP_SHAPE(s->steps, s->batch, TERMS * s->units));
		return;
	}
	cells = carve(s, &saved, kept + 1, s->units);
	if (kept < s->steps)
		cells = vop_broadcast(b, vop_slice(b, cells, 0, 0, 1, 1), states);
	s->cell_before = vop_slice(b, cells, 0, reverse, s->steps, 1);
	s->cell_after = vop_slice(b, cells, 0, !reverse, s->steps, 1);
	s->squashed = vop_broadcast(b, carve(s, &saved, kept, s->units), s->after);
}

/* The matrix of @x for the step that is taken as number @turn, from 0. */
static struct vaccel_tensor at(const struct sequence *s, struct vaccel_tensor x, int64_t turn)
{
	int64_t step = s->layer.flags & VACCEL_RECURRENT_F_REVERSE ? s->steps - 1 - turn : turn;

	return vop_squeeze(vop_slice(s->b, x, 0, step, 1, 1), 0);
}

/* The columns of @count gates or terms of @x, from @first. */
static struct vaccel_tensor parts(const struct sequence *s, struct vaccel_tensor x, int first,
				  int count)
{
	return vop_slice(s->b, x, x.rank - 1, first * s->units, count * s->units, 1);
}

static struct vaccel_tensor part(const struct sequence *s, struct vaccel_tensor x, int which)
{
	return parts(s, x, which, 1);
}

/* All the steps of @x as one matrix. */
static struct vaccel_tensor rows(const struct sequence *s, struct vaccel_tensor x)
{
	return vop_reshape(s->b, x, VOP_SHAPE(s->steps * s->batch, x.dims[2]));
}

static struct vaccel_tensor scratch(const struct sequence *s, struct vaccel_tensor shape)
{
	struct vaccel_tensor y = vop_temporary(s->type);

	return vop_output(s->b, &y, shape, vop_absent);
}

/* @x in the type of the arithmetic, which products read and write fastest. */
static struct vaccel_tensor widened(const struct sequence *s, struct vaccel_tensor x)
{
	struct vaccel_tensor y;

	if (x.type == s->type)
		return x;
	y = scratch(s, x);
	return vop_cast_to(s->b, &y, x);
}

/* These write the view @y. */

static void copy(const struct sequence *s, struct vaccel_tensor y, struct vaccel_tensor x)
{
	vop_cast_to(s->b, &y, x);
}

static void activate(const struct sequence *s, struct vaccel_tensor y, enum vaccel_unary_fn fn)
{
	vop_unary_to(s->b, &y, fn, y, 0, 0);
}

static void add(const struct sequence *s, struct vaccel_tensor y, struct vaccel_tensor left,
		struct vaccel_tensor right)
{
	vop_binary_to(s->b, &y, VACCEL_BINARY_ADD, left, right);
}

static void multiply(const struct sequence *s, struct vaccel_tensor y, struct vaccel_tensor left,
		     struct vaccel_tensor right)
{
	vop_binary_to(s->b, &y, VACCEL_BINARY_MUL, left, right);
}

/* @y = @factor times the slope of @fn where its result is @result. */
static void slope(const struct sequence *s, struct vaccel_tensor y, struct vaccel_tensor factor,
		  enum vaccel_unary_fn fn, struct vaccel_tensor result)
{
	vaccel_build_activation_backward(s->b, &y, &factor, &result, fn, 0, 0);
}

/* Multiply each of the first @count gates of the matrix @y by @factor. */
static void scale_gates(const struct sequence *s, struct vaccel_tensor y, int count,
			struct vaccel_tensor factor)
{
	y = vop_split(s->b, parts(s, y, 0, count), 1, count);
	multiply(s, y, y, vop_split(s->b, factor, 1, 1));
}

static void describe_product(struct vaccel_op *op, struct vaccel_tensor y,
			     struct vaccel_tensor left, struct vaccel_tensor right)
{
	vaccel_op_init(op, VACCEL_OP_MATMUL, 5);
	op->operands[0] = y;
	op->operands[1] = left;
	op->operands[2] = right;
}

/* The matrix product: @y = @left @right + @bias + @residual. */
static void product(const struct sequence *s, struct vaccel_tensor y, struct vaccel_tensor left,
		    struct vaccel_tensor right, struct vaccel_tensor bias,
		    struct vaccel_tensor residual)
{
	struct vaccel_op op;

	describe_product(&op, y, left, right);
	op.operands[3] = bias;
	op.operands[4] = residual;
	vop_emit(s->b, &op, &y);
}

/* The matrix @weights, ready to be the right factor at every step. */
static struct vaccel_tensor prepared(const struct sequence *s, struct vaccel_tensor weights)
{
	struct vaccel_tensor typed = { .type = s->type }, packed;
	struct vaccel_op op;
	int64_t size;

	if (s->b->error || s->steps == 1 || s->steps * s->batch < PACKED_ROWS)
		return weights;
	/* The layout is the same for every instruction set, so no device need be asked. */
	describe_product(&op, typed, typed, weights);
	size = vdev_pack_layout(&op, VACCEL_ISA_PORTABLE, &packed);
	if (!size)
		return weights;
	packed.addr = scratch(s, VOP_SHAPE(size / vaccel_type_size(s->type))).addr;
	vaccel_op_init(&op, VACCEL_OP_PACK, 2);
	op.operands[1] = weights;
	return vop_emit(s->b, &op, &packed);
}

/* Copy @x to the output @y, if that is wanted. */
static void deliver(const struct sequence *s, struct vaccel_tensor *y, struct vaccel_tensor x)
{
	if (vop_has(y))
		copy(s, vop_output(s->b, y, x, vop_absent), x);
}

/* The forward pass */

static void lstm_step(const struct sequence *s, int64_t turn, struct vaccel_tensor weights)
{
	struct vaccel_tensor gates = at(s, s->gates, turn), cell = at(s, s->cell_after, turn);
	struct vaccel_tensor g = part(s, gates, LSTM_G), o = part(s, gates, LSTM_O);
	struct vaccel_tensor squashed = at(s, s->squashed, turn), admitted = squashed;

	product(s, gates, at(s, s->before, turn), weights, vop_absent, gates);
	activate(s, parts(s, gates, LSTM_I, 2), VACCEL_UNARY_SIGMOID);
	activate(s, g, VACCEL_UNARY_TANH);
	activate(s, o, VACCEL_UNARY_SIGMOID);
	multiply(s, admitted, part(s, gates, LSTM_I), g);
	multiply(s, cell, part(s, gates, LSTM_F), at(s, s->cell_before, turn));
	add(s, cell, cell, admitted);
	vop_unary_to(s->b, &squashed, VACCEL_UNARY_TANH, cell, 0, 0);
	multiply(s, at(s, s->after, turn), o, squashed);
}

/* @sums has room for the hidden state's part of the gates. */
static void gru_step(const struct sequence *s, int64_t turn, struct vaccel_tensor weights,
		     struct vaccel_tensor sums)
{
	struct vaccel_tensor gates = at(s, s->gates, turn), terms = at(s, s->terms, turn);
	struct vaccel_tensor p = part(s, terms, TERM_P), q = part(s, terms, TERM_Q);
	struct vaccel_tensor rz = parts(s, gates, GRU_R, 2), n = part(s, gates, GRU_N);
	struct vaccel_tensor h = at(s, s->before, turn);

	product(s, sums, h, weights, s->layer.hidden_bias, vop_absent);
	add(s, rz, rz, parts(s, sums, GRU_R, 2));
	activate(s, rz, VACCEL_UNARY_SIGMOID);
	multiply(s, p, part(s, gates, GRU_R), part(s, sums, GRU_N));
	add(s, n, n, p);
	activate(s, n, VACCEL_UNARY_TANH);
	vop_binary_to(s->b, &q, VACCEL_BINARY_SUB, h, n);
	multiply(s, q, q, part(s, gates, GRU_Z));
	add(s, at(s, s->after, turn), n, q);
}

/* Start the gates of every step with the input's part. An LSTM's has both biases. */
static void project_input(const struct sequence *s)
{
	struct vaccel_tensor bias = s->layer.input_bias, other = s->layer.hidden_bias;

	if (s->is_lstm && other.type)
		bias = bias.type ? vop_binary(s->b, VACCEL_BINARY_ADD, bias, other) : other;
	product(s, rows(s, s->gates), rows(s, widened(s, s->x)),
		vop_swap_last(s->b, widened(s, s->layer.input_weights)), bias, vop_absent);
}

int64_t vaccel_recurrent_saved_size(const struct vaccel_tensor *x,
				    const struct vaccel_recurrent *layer)
{
	struct vaccel_builder checker = {};
	struct sequence s;

	return start(&s, &checker, x, layer) ? saved_size(&s, s.steps) : checker.error;
}

int vaccel_build_recurrent(struct vaccel_builder *b, struct vaccel_tensor *y,
			   struct vaccel_tensor *hidden, struct vaccel_tensor *cell,
			   struct vaccel_tensor *saved, const struct vaccel_tensor *x,
			   const struct vaccel_recurrent *layer)
{
	struct vaccel_tensor weights, sums = vop_absent;
	struct sequence s;

	if (!start(&s, b, x, layer))
		return b->error;
	if (!vop_has(y) || (vop_has(cell) && !s.is_lstm))
		return vop_fail(b, -EINVAL, "a recurrent layer needs y, and a GRU has no cell");
	if (vop_has(saved))
		lay_out(&s, vop_output(b, saved, VOP_SHAPE(saved_size(&s, s.steps)), vop_absent),
			s.steps);
	else
		lay_out(&s, scratch(&s, VOP_SHAPE(saved_size(&s, 1))), 1);

	project_input(&s);
	copy(&s, at(&s, s.before, 0), s.layer.hidden);
	weights = prepared(&s, vop_swap_last(b, widened(&s, s.layer.hidden_weights)));
	if (s.is_lstm)
		copy(&s, at(&s, s.cell_before, 0), s.layer.cell);
	else
		sums = scratch(&s, VOP_SHAPE(s.batch, s.width));
	for (int64_t turn = 0; turn < s.steps && !b->error; turn++) {
		if (s.is_lstm)
			lstm_step(&s, turn, weights);
		else
			gru_step(&s, turn, weights, sums);
	}

	deliver(&s, y, s.after);
	deliver(&s, hidden, at(&s, s.after, s.steps - 1));
	if (s.is_lstm)
		deliver(&s, cell, at(&s, s.cell_after, s.steps - 1));
	return b->error;
}

/* The backward pass */

/**
 * struct gradients - what the backward pass works on
 * @gates: for each step, first the slopes of the state by the gates' sums. The step multiplies them
 *	by the state's gradient, which gives those of the sums. A GRU has m in n's place.
 * @extra: for each step, the slope of an LSTM's h' by c'; or for a GRU's n, as in @gates.
 * @hidden: the gradient of the hidden state, as it goes back from step to step.
 * @cell: the same of an LSTM's cell.
 */
struct gradients {
	struct vaccel_tensor gates, extra, hidden, cell;
};

/* Those of c' by i, f and g, and of h' by o and c'. */
static void lstm_slopes(const struct sequence *s, const struct gradients *d)
{
	struct vaccel_tensor i = part(s, s->gates, LSTM_I), f = part(s, s->gates, LSTM_F);
	struct vaccel_tensor g = part(s, s->gates, LSTM_G), o = part(s, s->gates, LSTM_O);

	slope(s, part(s, d->gates, LSTM_I), g, VACCEL_UNARY_SIGMOID, i);
	slope(s, part(s, d->gates, LSTM_G), i, VACCEL_UNARY_TANH, g);
	slope(s, part(s, d->gates, LSTM_F), s->cell_before, VACCEL_UNARY_SIGMOID, f);
	slope(s, part(s, d->gates, LSTM_O), s->squashed, VACCEL_UNARY_SIGMOID, o);
	slope(s, d->extra, o, VACCEL_UNARY_TANH, s->squashed);
}

/* Those of h'. By r, p has (1 - r) p; by z, q has (1 - z) q; and r and m act through n. */
static void gru_slopes(const struct sequence *s, const struct gradients *d)
{
	struct vaccel_tensor by_rz = parts(s, d->gates, GRU_R, 2), by_r = part(s, d->gates, GRU_R);

	vop_unary_to(s->b, &by_rz, VACCEL_UNARY_AFFINE, parts(s, s->gates, GRU_R, 2), -1, 1);
	slope(s, d->extra, part(s, by_rz, GRU_Z), VACCEL_UNARY_TANH, part(s, s->gates, GRU_N));
	multiply(s, by_rz, by_rz, s->terms);
	multiply(s, by_r, by_r, d->extra);
	multiply(s, part(s, d->gates, GRU_N), part(s, s->gates, GRU_R), d->extra);
}

/* A step back, up to its product. Returns any gradient that reaches h by another way. */
static struct vaccel_tensor lstm_step_back(const struct sequence *s, const struct gradients *d,
					   int64_t turn)
{
	struct vaccel_tensor gates = at(s, d->gates, turn), o = part(s, gates, LSTM_O);

	multiply(s, o, o, d->hidden);
	multiply(s, d->hidden, d->hidden, at(s, d->extra, turn));
	add(s, d->cell, d->cell, d->hidden);
	scale_gates(s, gates, LSTM_O, d->cell);
	multiply(s, d->cell, d->cell, part(s, at(s, s->gates, turn), LSTM_F));
	return vop_absent;
}

static struct vaccel_tensor gru_step_back(const struct sequence *s, const struct gradients *d,
					  int64_t turn)
{
	struct vaccel_tensor n = at(s, d->extra, turn);

	scale_gates(s, at(s, d->gates, turn), GRU_GATES, d->hidden);
	multiply(s, n, n, d->hidden);
	multiply(s, d->hidden, d->hidden, part(s, at(s, s->gates, turn), GRU_Z));
	return d->hidden;
}

/* The gradient of the first hidden state takes one more product, and so only @to_first. */
static void walk_back(const struct sequence *s, const struct gradients *d, struct vaccel_tensor dy,
		      bool to_first)
{
	struct vaccel_tensor weights = prepared(s, widened(s, s->layer.hidden_weights)), direct;

	(s->is_lstm ? lstm_slopes : gru_slopes)(s, d);
	for (int64_t turn = s->steps - 1; turn >= 0 && !s->b->error; turn--) {
		if (dy.type)
			add(s, d->hidden, d->hidden, at(s, dy, turn));
		direct = (s->is_lstm ? lstm_step_back : gru_step_back)(s, d, turn);
		if (turn || to_first)
			product(s, d->hidden, at(s, d->gates, turn), weights, vop_absent, direct);
	}
}

/* A temporary that starts as the gradient @given of a last state, or as zeros. */
static struct vaccel_tensor last_gradient(const struct sequence *s,
					  const struct vaccel_tensor *given)
{
	struct vaccel_tensor x = shaped(s->b, given, shape_of_state(s), "state's gradient");
	struct vaccel_tensor y = scratch(s, shape_of_state(s));

	return vop_cast_to(s->b, &y, x.type ? x : vaccel_scalar_real(s->type, 0));
}

/* The output @y, of @shape, gets the product of @left and @right. */
static void deliver_product(const struct sequence *s, struct vaccel_tensor *y,
			    struct vaccel_tensor shape, struct vaccel_tensor left,
			    struct vaccel_tensor right)
{
	struct vaccel_tensor output = vop_output(s->b, y, shape, vop_absent), sums;

	sums = output.type == s->type ? output : scratch(s, shape);
	product(s, sums, left, right, vop_absent, vop_absent);
	if (output.type != s->type)
		copy(s, output, sums);
}

/* The gradient of the weights that turned @input into sums, given that of the sums. */
static void weight_gradient(const struct sequence *s, struct vaccel_tensor *dweights,
			    struct vaccel_tensor dsums, struct vaccel_tensor input)
{
	struct vaccel_tensor left, sums;

	if (!vop_has(dweights))
		return;
	if (s->steps * s->batch < TRANSPOSED_ROWS) {
		deliver_product(s, dweights, VOP_SHAPE(s->width, input.dims[2]),
				vop_swap_last(s->b, rows(s, dsums)), rows(s, widened(s, input)));
		return;
	}
	/* A product transposes its left factor for each block of columns. This does it once. */
	left = scratch(s, VOP_SHAPE(input.dims[2], s->steps * s->batch));
	sums = scratch(s, VOP_SHAPE(input.dims[2], s->width));
	copy(s, left, vop_swap_last(s->b, rows(s, widened(s, input))));
	product(s, sums, left, rows(s, dsums), vop_absent, vop_absent);
	deliver(s, dweights, vop_swap_last(s->b, sums));
}

/* A GRU's @d->gates ends up with the gradient of n in place of that of m. */
static void parameter_gradients(const struct sequence *s, struct vaccel_recurrent *dlayer,
				const struct gradients *d)
{
	struct vaccel_tensor total = vop_absent, all = rows(s, d->gates);

	weight_gradient(s, &dlayer->hidden_weights, d->gates, s->before);
	if (vop_has(&dlayer->hidden_bias) || vop_has(&dlayer->input_bias)) {
		total = scratch(s, VOP_SHAPE(s->width));
		vop_sum_to(s->b, total, all);
	}
	deliver(s, &dlayer->hidden_bias, total);
	if (!s->is_lstm) {
		copy(s, part(s, d->gates, GRU_N), d->extra);
		if (vop_has(&dlayer->input_bias))
			vop_sum_to(s->b, part(s, total, GRU_N), part(s, all, GRU_N));
	}
	deliver(s, &dlayer->input_bias, total);
	weight_gradient(s, &dlayer->input_weights, d->gates, s->x);
}

int vaccel_build_recurrent_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
				    struct vaccel_recurrent *dlayer, const struct vaccel_tensor *dy,
				    const struct vaccel_tensor *dhidden,
				    const struct vaccel_tensor *dcell,
				    const struct vaccel_tensor *saved,
				    const struct vaccel_tensor *x,
				    const struct vaccel_recurrent *layer)
{
	struct gradients d = {};
	struct sequence s;

	if (!start(&s, b, x, layer) || !vop_has_options(b, dlayer))
		return b->error;
	if (!s.is_lstm && (vop_has(dcell) || vop_has(&dlayer->cell)))
		return vop_fail(b, -EINVAL, "a GRU has no cell");
	lay_out(&s, vop_input(b, saved), s.steps);
	d.gates = scratch(&s, VOP_SHAPE(s.steps, s.batch, pitch_of(&s)));
	d.gates = vop_slice(b, d.gates, 2, 0, s.width, 1);
	d.extra = scratch(&s, s.after);
	d.hidden = last_gradient(&s, dhidden);
	if (s.is_lstm)
		d.cell = last_gradient(&s, dcell);

	walk_back(&s, &d, shaped(b, dy, s.after, "output's gradient"), vop_has(&dlayer->hidden));
	deliver(&s, &dlayer->hidden, d.hidden);
	deliver(&s, &dlayer->cell, d.cell);

	parameter_gradients(&s, dlayer, &d);
	if (vop_has(dx))
		deliver_product(&s, dx, s.x, d.gates, widened(&s, s.layer.input_weights));
	return b->error;
}
