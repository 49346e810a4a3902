// SPDX-License-Identifier: MIT
/* Branches and loops. A plan holds the branch that its inputs take, and a loop's every turn. */
#include "lower.h"

/* What a loop gathers from each turn, for one of its outputs. */
struct gathered {
	const struct value **parts;
	size_t count;
};

static void gather(struct ir *ir, struct gathered *gathered, const struct value *part)
{
	size_t count = gathered->count++;

	if (!part->buffer)
		ir_fail(ir, -EINVAL, "a loop cannot gather sequences");
	if (!count || is_power_of_2(count)) {
		const struct value **parts = ir_alloc(ir, 2 * count + 1, sizeof(*parts));

		for (size_t i = 0; i < count; i++)
			parts[i] = gathered->parts[i];
		gathered->parts = parts;
	}
	gathered->parts[count] = part;
}

static void check_outputs(const struct node *node, size_t given)
{
	if (node->outputs > given)
		node_invalid(node, "it has %zu outputs, but its graph gives %zu", node->outputs,
			     given);
}

static void lower_if(struct node *node)
{
	const Onnx__GraphProto *branch =
		node_graph(node, ir_read_int(node_input(node, 0)) ? "then_branch" : "else_branch");

	check_outputs(node, branch->n_output);
	memcpy(node->out, lower_subgraph(node, branch, NULL, 0),
	       node->outputs * sizeof(*node->out));
}

/* What no turn gathered has the shape that the body declares, with open dimensions empty. */
static const struct value *nothing_gathered(const struct node *node,
					    const Onnx__ValueInfoProto *declared)
{
	const Onnx__TypeProto__Tensor *tensor;
	struct shape shape = SHAPE(0);

	if (!declared->type || declared->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ||
	    !onnx_type(declared->type->tensor_type->elem_type))
		node_refuse(node, "a loop with no turns needs the types of its outputs");
	tensor = declared->type->tensor_type;
	for (size_t i = 0; tensor->shape && i < tensor->shape->n_dim; i++) {
		const Onnx__TensorShapeProto__Dimension *dim = tensor->shape->dim[i];
		bool known = dim->value_case ==
			     ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;

		ir_extend(node->ir, &shape, SHAPE(known ? dim->dim_value : 0), 0, 1);
	}
	return ir_new(node->ir, onnx_type(tensor->elem_type), shape);
}

static bool holds(const struct node *node, const struct value *condition)
{
	if (!condition->buffer)
		node_invalid(node, "its condition is a sequence");
	return ir_read_int(condition);
}

/* A counter or a condition, with the rank that input @index of the body declares, if it does. */
static const struct value *as_declared(const struct value *x, const Onnx__GraphProto *body,
				       size_t index)
{
	const Onnx__TypeProto *type = index < body->n_input ? body->input[index]->type : NULL;
	struct shape shape = {};

	if (!type || type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ||
	    !type->tensor_type->shape || !x->buffer || ir_elements(x) != 1)
		return x;
	for (size_t i = 0; i < type->tensor_type->shape->n_dim; i++)
		ir_extend(x->ir, &shape, SHAPE(1), 0, 1);
	return ir_reshape(x, shape);
}

static void lower_loop(struct node *node)
{
	const struct value *limit = node_optional(node, 0), *condition = node_optional(node, 1);
	int64_t turns = limit ? ir_read_int(limit) : INT64_MAX;
	const Onnx__GraphProto *body = node_graph(node, "body");
	size_t carried = max(node->inputs, 2UL) - 2;
	const struct value **state = ir_alloc(node->ir, 2 + carried, sizeof(*state));
	struct gathered *gathered = ir_alloc(node->ir, node->outputs, sizeof(*gathered));

	if (body->n_output <= carried)
		node_invalid(node, "its body gives too few outputs");
	check_outputs(node, body->n_output - 1);
	state[1] = condition ?: ir_cast(ir_int(node->ir, 1), VACCEL_TYPE_BOOL);
	for (size_t i = 0; i < carried; i++)
		state[2 + i] = node_any(node, 2 + i);
	for (int64_t turn = 0; turn < turns && (!condition || holds(node, state[1])); turn++) {
		const struct value **results;

		state[0] = as_declared(ir_int(node->ir, turn), body, 0);
		state[1] = as_declared(state[1], body, 1);
		results = lower_subgraph(node, body, state, 2 + carried);
		memcpy(state + 1, results, (1 + carried) * sizeof(*state));
		for (size_t i = carried; i < node->outputs; i++)
			gather(node->ir, &gathered[i], results[1 + i]);
	}
	for (size_t i = 0; i < node->outputs; i++) {
		if (i < carried)
			node->out[i] = state[2 + i];
		else if (gathered[i].count)
			node->out[i] = lower_stack(gathered[i].parts, gathered[i].count, 0);
		else
			node->out[i] = nothing_gathered(node, body->output[1 + i]);
	}
}

static int64_t setting(const struct node *node, const char *name, size_t index)
{
	struct ints list = node_ints(node, name);

	return index < list.count ? list.at[index] : 0;
}

/* Scanned input @index, with time as its first axis, and in the order of the turns. */
static const struct value *scanned_input(const struct node *node, size_t carried, size_t index)
{
	const struct value *x = node_input(node, carried + index);

	x = ir_move_axis(x, ir_axis(x->ir, setting(node, "scan_input_axes", index), x->rank), 0);
	return setting(node, "scan_input_directions", index) ? ir_reverse(x, 0) : x;
}

static const struct value *scanned_output(const struct node *node, const struct gathered *gathered,
					  size_t index)
{
	const struct value *y = lower_stack(gathered->parts, gathered->count, 0);

	if (setting(node, "scan_output_directions", index))
		y = ir_reverse(y, 0);
	return ir_move_axis(y, 0,
			    ir_axis(y->ir, setting(node, "scan_output_axes", index), y->rank));
}

static void check_scan(const struct node *node)
{
	if (node->opset < 9 && node->proto->n_input && *node->proto->input[0])
		node_refuse(node, "sequence_lens is not supported");
}

static void scan(struct node *node)
{
	const Onnx__GraphProto *body = node_graph(node, "body");
	size_t scanned = node_int(node, "num_scan_inputs", 0), carried = node->inputs - scanned;
	const struct value **state = ir_alloc(node->ir, node->inputs, sizeof(*state));
	struct gathered *gathered = ir_alloc(node->ir, node->outputs, sizeof(*gathered));
	int64_t turns;

	if (!scanned || scanned > node->inputs || body->n_output < carried)
		node_invalid(node, "num_scan_inputs does not fit its inputs and its body");
	check_outputs(node, body->n_output);
	for (size_t i = 0; i < carried; i++)
		state[i] = node_input(node, i);
	turns = scanned_input(node, carried, 0)->dims[0];
	for (int64_t turn = 0; turn < turns; turn++) {
		const struct value **results;

		for (size_t i = 0; i < scanned; i++)
			state[carried + i] = ir_pick(scanned_input(node, carried, i), 0, turn);
		results = lower_subgraph(node, body, state, node->inputs);
		memcpy(state, results, carried * sizeof(*state));
		for (size_t i = carried; i < node->outputs; i++)
			gather(node->ir, &gathered[i], results[i]);
	}
	for (size_t i = 0; i < node->outputs; i++) {
		if (i < carried)
			node->out[i] = state[i];
		else if (turns)
			node->out[i] = scanned_output(node, &gathered[i], i - carried);
		else
			node->out[i] = nothing_gathered(node, body->output[i]);
	}
}

/* In opset 8 the first input is for lengths, and all others have a batch as their first axis. */
static void scan_batch(struct node *node)
{
	int64_t batch = node_ranked(node, 1, 1, VACCEL_MAX_RANK)->dims[0];
	struct gathered *gathered = ir_alloc(node->ir, node->outputs, sizeof(*gathered));
	struct node one = *node;

	one.in = ir_alloc(node->ir, --one.inputs, sizeof(*one.in));
	if (!batch)
		node_refuse(node, "an empty batch is not supported");
	for (int64_t row = 0; row < batch; row++) {
		for (size_t i = 0; i < one.inputs; i++)
			one.in[i] = ir_pick(node_ranked(node, 1 + i, 1, VACCEL_MAX_RANK), 0, row);
		scan(&one);
		for (size_t i = 0; i < node->outputs; i++)
			gather(node->ir, &gathered[i], one.out[i]);
	}
	for (size_t i = 0; i < node->outputs; i++)
		node->out[i] = lower_stack(gathered[i].parts, batch, 0);
}

static void lower_scan(struct node *node)
{
	if (node->opset < 9)
		scan_batch(node);
	else
		scan(node);
}

const struct lowering control_lowerings[] = {
	{ "If", lower_if, 1, "then_branch else_branch" },
	{ "Loop", lower_loop, ANY, "body" },
	{ "Scan", lower_scan, ANY,
	  "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
	  "scan_output_directions",
	  .check = check_scan },
	{},
};
