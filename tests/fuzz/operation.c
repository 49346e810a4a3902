// SPDX-License-Identifier: MIT
#include "operation.h"

#define ONE 0x3ff0000000000000ULL

u32 take(struct input *input, u32 bound)
{
	u32 value = 0;

	for (u64 range = 1; range < bound && input->size; range <<= 8, input->size--)
		value = value << 8 | *input->data++;
	return value % bound;
}

u64 take_word(struct input *input)
{
	static const u64 edges[] = { ONE,     0,	   1,		U64_MAX,
				     S64_MAX, BIT_ULL(63), S32_MAX,	BIT_ULL(31),
				     U32_MAX, BIT_ULL(32), BIT_ULL(47), BIT_ULL(62) };
	u32 choice = take(input, ARRAY_SIZE(edges) + 2);

	if (choice < ARRAY_SIZE(edges))
		return edges[choice];
	if (choice == ARRAY_SIZE(edges))
		return take(input, 256);
	return (u64)take(input, U32_MAX) << 32 | take(input, U32_MAX);
}

/* Mostly small, and often at the edge of a vector or a block. */
static s64 take_dim(struct input *input)
{
	static const s64 dims[] = { 1,	2, 3,  4,  5,  6,  7,	8,   9,	  15,  16,   17,   31,	 32,
				    33, 0, 48, 63, 64, 65, 100, 129, 257, 513, 1025, 4099, 70001 };

	return dims[take(input, ARRAY_SIZE(dims))];
}

static void shape(struct vaccel_tensor *tensor, u32 type, u32 rank, const s64 *dims)
{
	*tensor = (struct vaccel_tensor){ .type = type, .rank = rank };
	memcpy(tensor->dims, dims, rank * sizeof(*dims));
}

static void invent_function(struct input *input, struct vaccel_function *function)
{
	function->fn = take(input, VACCEL_UNARY_BIT_NOT + 1);
	if (take(input, 2))
		function->alpha = take_word(input);
	if (take(input, 2))
		function->beta = take_word(input);
}

/* Move a window over x's spatial axes, and give y the size that follows. */
static void invent_window(struct input *input, struct vaccel_window *window, const s64 *kernel,
			  bool transposed, bool ceil, struct vaccel_op *op)
{
	for (u32 i = 0; i + 2 < op->operands[1].rank; i++) {
		s64 x = op->operands[1].dims[2 + i], span, pads, stride;

		stride = window->stride[i] = 1 + take(input, 3);
		window->dilation[i] = 1 + take(input, 3);
		window->pad_begin[i] = take(input, 4);
		window->pad_end[i] = take(input, 4);
		span = (kernel[i] - 1) * window->dilation[i] + 1;
		pads = window->pad_begin[i] + window->pad_end[i];
		op->operands[0].dims[2 + i] =
			transposed ? (x - 1) * stride + span - pads :
				     (x + pads - span + ceil * (stride - 1)) / stride + 1;
	}
}

static void invent_convolution(struct input *input, struct vaccel_op *op, u32 rank)
{
	struct vaccel_tensor *t = op->operands;
	bool transposed = op->flags & VACCEL_CONV_F_TRANSPOSED;
	s64 groups = take(input, 2) ? take_dim(input) : 1;
	s64 in = take_dim(input), out = take_dim(input);

	t[1].dims[1] = groups * in;
	t[0].dims[1] = groups * out;
	t[2].dims[0] = groups * (transposed ? in : out);
	t[2].dims[1] = transposed ? out : in;
	for (u32 i = 2; i < rank; i++)
		t[2].dims[i] = 1 + take(input, 5);
	op->conv.groups = groups;
	invent_function(input, &op->conv.activation);
	invent_window(input, &op->conv.window, &t[2].dims[2], transposed, false, op);
	shape(&t[3], t[0].type, 1, &t[0].dims[1]);
	t[4] = t[0];
	op->count = 3 + take(input, 3);
}

/* Make a product's operands those of its twin in integers. */
static void invent_integers(struct input *input, struct vaccel_op *op)
{
	static const u32 outputs[] = { VACCEL_TYPE_U8, VACCEL_TYPE_I8, VACCEL_TYPE_F32,
				       VACCEL_TYPE_I32 };
	bool conv = op->code == VACCEL_OP_QCONV;
	struct vaccel_quantization *output = conv ? &op->conv.output : &op->qmatmul.output;
	struct vaccel_tensor *t = op->operands;
	s64 channels = t[0].dims[conv ? 1 : t[0].rank - 1];

	op->count = 3 + take(input, 6);
	t[0].type = outputs[take(input, ARRAY_SIZE(outputs))];
	t[1].type = outputs[take(input, 2)];
	t[2].type = outputs[take(input, 2)];
	shape(&t[3], outputs[2 + take(input, 2)], 1, &channels);
	shape(&t[5], VACCEL_TYPE_F32, take(input, 2), &channels);
	shape(&t[6], t[1].type, 0, &channels);
	shape(&t[7], t[2].type, take(input, 2), &channels);
	*output = (struct vaccel_quantization){};
	if (vdev_type_size(t[0].type) == 1)
		*output = (struct vaccel_quantization){ .scale = take_word(input),
							.zero = take(input, 128) };
}

/* Give a matrix product weights of 8 or 4 bits, in groups with a scale each. */
static void invent_scales(struct input *input, struct vaccel_op *op)
{
	struct vaccel_tensor *t = op->operands;
	s64 columns = t[0].dims[t[0].rank - 1], groups = take_dim(input);
	s64 depth = groups * (take(input, 2) ? 32 << take(input, 3) : take_dim(input));

	op->count = 6;
	t[1].dims[t[1].rank - 1] = depth;
	shape(&t[2], VACCEL_TYPE_I8, 2,
	      (s64[]){ op->flags & VACCEL_MATMUL_F_INT4 ? depth / 2 : depth, columns });
	shape(&t[5], t[0].type, 2, (s64[]){ groups, columns });
}

static void invent_pool(struct input *input, struct vaccel_op *op, u32 rank)
{
	s64 kernel[VACCEL_MAX_SPATIAL] = {};

	for (u32 i = 0; i + 2 < rank; i++)
		op->pool.kernel[i] = kernel[i] = 1 + take(input, 5);
	op->pool.fn = take(input, 2) ? VACCEL_REDUCE_MEAN : VACCEL_REDUCE_MAX;
	invent_window(input, &op->pool.window, kernel, false, op->flags & VACCEL_POOL_F_CEIL, op);
	shape(&op->operands[2], VACCEL_TYPE_I64, rank, op->operands[0].dims);
	op->count = 2 + take(input, 2);
}

/* Every operand begins with one shape and type. Change what the operation needs changed. */
static void fit_shapes(struct input *input, struct vaccel_op *op, u32 rank)
{
	u32 axis = take(input, rank ?: 1), last = rank - 1;
	struct vaccel_tensor *t = op->operands;

	op->count = 2;
	switch (op->code) {
	case VACCEL_OP_BINARY:
		op->count = 3;
		fallthrough;
	case VACCEL_OP_UNARY:
		invent_function(input, &op->function);
		break;
	case VACCEL_OP_SELECT:
		op->count = 4;
		t[1].type = VACCEL_TYPE_BOOL;
		break;
	case VACCEL_OP_IOTA:
		op->count = 3;
		t[1].rank = t[2].rank = 0;
		break;
	case VACCEL_OP_REDUCE:
		op->reduce.fn = take(input, VACCEL_REDUCE_ARGMIN + 1);
		op->reduce.axes = take(input, BIT(rank));
		for (u32 i = 0; i < rank; i++)
			t[0].dims[i] = op->reduce.axes & BIT(i) ? 1 : t[0].dims[i];
		break;
	case VACCEL_OP_GATHER:
	case VACCEL_OP_SCATTER:
		op->count = 3;
		t[2].type = take(input, 2) ? VACCEL_TYPE_I8 : VACCEL_TYPE_I64;
		t[op->code == VACCEL_OP_GATHER].dims[axis] = take_dim(input);
		fallthrough;
	case VACCEL_OP_SCAN:
		op->along.fn = take(input, 4);
		fallthrough;
	case VACCEL_OP_SOFTMAX:
		op->along.axis = axis;
		break;
	case VACCEL_OP_SORT:
		op->count += take(input, 2);
		op->along.axis = axis;
		t[2].type = VACCEL_TYPE_I64;
		t[0].dims[axis] = t[2].dims[axis] = min(t[1].dims[axis], take_dim(input));
		break;
	case VACCEL_OP_MATMUL:
		op->count = 3 + take(input, 3);
		t[1].dims[last] = t[2].dims[last - 1] = take_dim(input);
		op->matmul.alpha = take_word(input);
		op->matmul.beta = take_word(input);
		invent_function(input, &op->matmul.activation);
		if (op->flags || take(input, 4) == 3)
			invent_scales(input, op);
		break;
	case VACCEL_OP_QMATMUL:
		t[1].dims[last] = t[2].dims[last - 1] = take_dim(input);
		if (take(input, 2))
			shape(&t[2], t[2].type, 2, (s64[]){ t[1].dims[last], t[0].dims[last] });
		invent_function(input, &op->qmatmul.activation);
		invent_integers(input, op);
		break;
	case VACCEL_OP_QCONV:
		op->flags = 0;
		invent_convolution(input, op, rank);
		invent_integers(input, op);
		break;
	case VACCEL_OP_QUANTIZE:
		op->count += take(input, 4);
		invent_function(input, &op->quantize.activation);
		for (u32 i = 0; i < 1U + (op->count > 2); i++)
			op->quantize.terms[i] = (struct vaccel_quantization){
				.scale = take_word(input), .zero = take_word(input)
			};
		break;
	case VACCEL_OP_ATTENTION:
		op->count = 4 + take(input, 2);
		t[1].dims[last] = t[2].dims[last] = take_dim(input);
		t[2].dims[last - 1] = t[3].dims[last - 1] = t[4].dims[last] = take_dim(input);
		op->attention.scale = take_word(input);
		break;
	case VACCEL_OP_NORM:
		op->count += take(input, 5);
		op->norm.axis = axis;
		op->norm.epsilon = take_word(input);
		for (u32 i = axis; i < rank; i++)
			t[4].dims[i] = t[5].dims[i] = 1;
		break;
	case VACCEL_OP_UNARY_GRADIENT:
		op->count = 3;
		op->flags = 0;
		invent_function(input, &op->function);
		break;
	case VACCEL_OP_NORM_GRADIENT:
		op->count = 6 + take(input, 3);
		op->flags = 0;
		op->norm.axis = axis;
		for (u32 operand = op->count > 6 ? 3 : 4; operand < op->count; operand++)
			for (u32 i = axis; i < rank; i++)
				t[operand].dims[i] = 1;
		break;
	case VACCEL_OP_CONV:
		invent_convolution(input, op, rank);
		break;
	case VACCEL_OP_POOL:
		invent_pool(input, op, rank);
		break;
	}
}

/* Row-major, channels-last or transposed; and along each axis dense, gapped, reversed or repeated. */
static void invent_strides(struct input *input, struct vaccel_tensor *tensor)
{
	u32 order[VACCEL_MAX_RANK], rank = tensor->rank, layout = take(input, 6);
	u64 stride = 1;

	for (u32 i = 0; i < rank; i++)
		order[i] = i;
	for (u32 i = 1; layout % 3 == 1 && i + 1 < rank; i++)
		swap(order[i], order[i + 1]);
	if (layout % 3 == 2 && rank > 1)
		swap(order[rank - 1], order[rank - 2]);

	while (rank--) {
		u32 axis = order[rank], kind = layout >= 3 ? take(input, 5) : 0;

		stride += kind == 1;
		tensor->strides[axis] = kind == 2 ? -stride : kind == 3 ? 0 : stride;
		if (kind == 4)
			tensor->dims[axis] = 1;
		if (kind != 3)
			stride *= tensor->dims[axis];
	}
}

static void vary(struct input *input, struct vaccel_tensor *tensor)
{
	switch (take(input, 16)) {
	case 12:
	case 13:
		tensor->type = take(input, VACCEL_TYPE_F64 + 1);
		break;
	case 14:
		*tensor = (struct vaccel_tensor){ .addr = take_word(input),
						  .type = tensor->type,
						  .flags = VACCEL_TENSOR_IMMEDIATE };
		return;
	case 15:
		*tensor = (struct vaccel_tensor){};
		return;
	}
	invent_strides(input, tensor);
}

/* Give a product packed weights, or turn it into the operation that packs them. */
static void pack(struct vaccel_op *op, enum vaccel_isa isa, bool only)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	struct vaccel_tensor plain = op->operands[2], packed;

	if (vdev_op_check(op, extents) || !vdev_pack_layout(op, isa, &packed))
		return;
	op->operands[2] = packed;
	if (only)
		*op = (struct vaccel_op){ .code = VACCEL_OP_PACK,
					  .count = 2,
					  .operands = { packed, plain } };
}

void invent_operation(struct input *input, enum vaccel_isa isa, struct vaccel_op *op)
{
	u32 type = 1 + (VACCEL_TYPE_F32 - 1 + take(input, VACCEL_TYPE_F64)) % VACCEL_TYPE_F64;
	u32 code = take(input, VACCEL_OP_NORM_GRADIENT + 1),
	    rank = take(input, VACCEL_MAX_RANK + 1);
	s64 dims[VACCEL_MAX_RANK];

	if (code == VACCEL_OP_PACK)
		code = take(input, 2) ? VACCEL_OP_CONV : VACCEL_OP_MATMUL;
	if (code == VACCEL_OP_CONV || code == VACCEL_OP_QCONV || code == VACCEL_OP_POOL)
		rank = 3 + rank % VACCEL_MAX_SPATIAL;
	else if (code == VACCEL_OP_MATMUL || code == VACCEL_OP_QMATMUL ||
		 code == VACCEL_OP_ATTENTION)
		rank = max(rank, 2U);

	*op = (struct vaccel_op){ .code = code, .flags = take(input, 4) };
	for (u32 i = 0; i < rank; i++)
		dims[i] = take_dim(input);
	for (u32 i = 0; i < VACCEL_MAX_OPERANDS; i++)
		shape(&op->operands[i], type, rank, dims);
	fit_shapes(input, op, rank);
	for (u32 i = 0; i < op->count; i++)
		vary(input, &op->operands[i]);
	memset(&op->operands[op->count], 0, sizeof(*op) - VDEV_OP_SIZE(op->count));

	if ((code == VACCEL_OP_MATMUL || code == VACCEL_OP_CONV || code == VACCEL_OP_QMATMUL ||
	     code == VACCEL_OP_QCONV) &&
	    take(input, 2))
		pack(op, isa, take(input, 2));

	for (u32 wounds = take(input, 4), size = VDEV_OP_SIZE(op->count); wounds; wounds--) {
		size_t width = 2 << take(input, 3);
		size_t at = take(input, size / width) * width;
		u64 word = take_word(input);

		memcpy((u8 *)op + at, &word, width);
	}
	if (op->count < VACCEL_MAX_OPERANDS)
		memset(&op->operands[op->count], 0, sizeof(*op) - VDEV_OP_SIZE(op->count));
}
