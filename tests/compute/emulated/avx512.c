// SPDX-License-Identifier: MIT
/* Runs operations on the AVX-512 path and on the AVX2 one, and compares. Integers must be equal. */
#include "device/compute/product/product.h"
#include "metal.h"

#define T(name) VACCEL_TYPE_##name
#define DIMS(...) ARRAY_SIZE(((s64[]){ __VA_ARGS__ })), ((s64[]){ __VA_ARGS__ })
#define DENSE(type, ...) tensor(type, false, DIMS(__VA_ARGS__))
#define TWO (VDEV_ONE + BIT_ULL(52))

static void *heap = METAL_HEAP;
static unsigned int cases, failures, vnni_cases;

static u32 draw(u32 limit)
{
	static u64 state = 1;

	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (state >> 33) % limit;
}

static void *allocate(u64 size)
{
	heap += round_up(size, 64);
	return heap - round_up(size, 64);
}

static struct vaccel_tensor tensor(u32 type, bool channels_last, unsigned int rank, const s64 *dims)
{
	struct vaccel_tensor x = { .type = type, .rank = rank };
	s64 count = channels_last ? dims[1] : 1;
	void *data;

	for (unsigned int axis = rank; axis--;) {
		bool innermost = channels_last && axis == 1;

		x.dims[axis] = dims[axis];
		x.strides[axis] = innermost ? 1 : count;
		count *= innermost ? 1 : dims[axis];
	}
	data = allocate(count * vdev_size_of(type));
	x.addr = (uintptr_t)data;
	for (s64 i = 0; i < count; i++) {
		if (type == T(F32))
			((float *)data)[i] = (float)draw(2001) / 1000 - 1;
		else if (type == T(F16))
			((u16 *)data)[i] = 0x3000 + draw(0xc00);
		else if (type == T(I32))
			((u32 *)data)[i] = draw(999);
		else
			((u8 *)data)[i] = draw(256);
	}
	return x;
}

static void run(const struct vaccel_op *op, enum vaccel_isa isa)
{
	static struct vdev_work work;
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	struct vdev_scratch scratch = { .mem = METAL_SCRATCH };
	const char *fault = vdev_op_check(op, extents);

	if (fault) {
		metal_say(fault, ++failures);
		return;
	}
	work.op = *op;
	work.isa = isa;
	for (int i = 0; i < VACCEL_MAX_OPERANDS; i++)
		work.data[i] = (void *)op->operands[i].addr;
	vdev_op_run(&work, &scratch);
	if (op->code == VACCEL_OP_QMATMUL || op->code == VACCEL_OP_QCONV)
		vnni_cases += VDEV_AS(struct vdev_product, work.plan)->vnni;
}

static bool is_near(float a, float b)
{
	return a == b || (__builtin_isnan(a) && __builtin_isnan(b)) ||
	       __builtin_fabsf(a - b) <= 1e-4f * (1 + __builtin_fabsf(a));
}

static void compare(struct vaccel_op *op, bool packs)
{
	struct vaccel_op pack = { .code = VACCEL_OP_PACK, .count = 2 };
	u64 packed = packs ? vdev_pack_layout(op, VACCEL_ISA_AVX512, pack.operands) : 0;
	const struct vaccel_tensor *y = op->operands;
	s64 count = vdev_elements(y), size = count * vdev_size_of(y->type);
	void *expected = allocate(size), *got = (void *)y->addr;
	bool floats = y->type == T(F32), agree = true;

	if (packed) {
		pack.operands[0].addr = (uintptr_t)allocate(packed);
		pack.operands[1] = op->operands[VDEV_RIGHT];
		run(&pack, VACCEL_ISA_AVX512);
		op->operands[VDEV_RIGHT] = pack.operands[0];
	}
	run(op, VACCEL_ISA_AVX2);
	memcpy(expected, got, size);
	memset(got, 0x55, size);
	run(op, VACCEL_ISA_AVX512);
	for (s64 i = 0; i < (floats ? count : size); i++)
		agree &= floats ? is_near(((float *)expected)[i], ((float *)got)[i]) :
				  ((u8 *)expected)[i] == ((u8 *)got)[i];
	cases++;
	if (!agree) {
		metal_say("the paths differ in case", cases);
		failures++;
	}
	heap = METAL_HEAP;
}

static u32 factor_type(bool integers)
{
	return integers ? T(U8) + draw(2) : T(F32);
}

static u32 output_type(bool integers)
{
	return integers ? (u32[]){ T(I32), T(U8), T(F32) }[draw(3)] : T(F32);
}

static void add_zeros_and_scales(struct vaccel_op *op, s64 outputs,
				 struct vaccel_quantization *output)
{
	struct vaccel_tensor *t = op->operands;

	op->count = VACCEL_MAX_OPERANDS;
	t[VDEV_BIAS] = DENSE(T(I32), outputs);
	t[VDEV_LEFT_ZERO] = DENSE(t[VDEV_LEFT].type, 1);
	if (draw(2))
		t[VDEV_RIGHT_ZERO] = DENSE(t[VDEV_RIGHT].type, outputs);
	if (t[VDEV_Y].type != T(I32))
		t[VDEV_SCALES] = DENSE(T(F32), outputs);
	if (t[VDEV_Y].type == T(U8))
		*output = (struct vaccel_quantization){ .scale = VDEV_ONE + (10ULL << 52),
							.zero = 99 };
}

static void compare_product(bool integers)
{
	struct vaccel_op op = { .code = integers ? VACCEL_OP_QMATMUL : VACCEL_OP_MATMUL,
				.count = 4 };
	s64 m = 1 + draw(15), n = 1 + draw(140), k = 1 + draw(draw(8) ? 70 : 700);

	op.operands[VDEV_Y] = DENSE(output_type(integers), m, n);
	op.operands[VDEV_LEFT] = DENSE(factor_type(integers), m, k);
	op.operands[VDEV_RIGHT] = DENSE(integers || draw(3) ? factor_type(integers) : T(F16), k, n);
	op.operands[VDEV_BIAS] = DENSE(T(F32), n);
	if (integers)
		add_zeros_and_scales(&op, n, &op.qmatmul.output);
	else
		op.matmul.alpha = op.matmul.beta = VDEV_ONE;
	compare(&op, draw(2));
}

static void compare_convolution(bool integers, bool depthwise)
{
	struct vaccel_op op = { .code = integers ? VACCEL_OP_QCONV : VACCEL_OP_CONV, .count = 3 };
	s64 inputs = draw(2) ? 16 + 16 * draw(2) : 1 + draw(40), side = 3 + draw(6);
	s64 outputs = draw(2) ? 16 + 16 * draw(5) : 1 + draw(40);
	bool last = draw(4);

	outputs = depthwise ? inputs : outputs;
	op.conv.groups = depthwise ? inputs : 1;
	op.conv.window = (struct vaccel_window){ { 1, 1 }, { 1, 1 }, { 1, 1 }, { 1, 1 } };
	op.operands[VDEV_Y] = tensor(output_type(integers), last, DIMS(1, outputs, side, side));
	op.operands[VDEV_LEFT] = tensor(factor_type(integers), last, DIMS(1, inputs, side, side));
	op.operands[VDEV_RIGHT] = DENSE(factor_type(integers), outputs, inputs / op.conv.groups, 3,
					3);
	if (integers)
		add_zeros_and_scales(&op, outputs, &op.conv.output);
	compare(&op, draw(4));
}

static void compare_four_bits(s64 rows, u32 flags)
{
	struct vaccel_op op = { .code = VACCEL_OP_MATMUL, .count = 6, .flags = flags };
	struct vaccel_tensor *weights = &op.operands[VDEV_RIGHT];
	s64 columns = 1 + draw(80), groups = 1 + draw(5);

	op.matmul.alpha = VDEV_ONE;
	op.operands[VDEV_Y] = DENSE(T(F32), rows, columns);
	op.operands[VDEV_LEFT] = DENSE(T(F32), rows, groups * 32);
	op.operands[VDEV_SCALES] = DENSE(T(F32), groups, columns);
	*weights = DENSE(T(I8), columns, groups * 16);
	swap(weights->dims[0], weights->dims[1]);
	swap(weights->strides[0], weights->strides[1]);
	compare(&op, false);
}

/* All of @op's operands are matrices of one shape, but for the output of a reduction. */
static void compare_rows(struct vaccel_op op, u32 output, u32 input)
{
	s64 length = 1 + draw(90);

	op.operands[0] = DENSE(output, 3, op.code == VACCEL_OP_REDUCE ? 1 : length);
	for (int i = 1; i < op.count; i++)
		op.operands[i] = DENSE(input, 3, length);
	compare(&op, false);
}

#define OP(CODE, operands, ...) \
	((struct vaccel_op){ .code = VACCEL_OP_##CODE, .count = (operands), __VA_ARGS__ })

void metal_main(void)
{
	static const u32 types[] = { T(U8), T(I8), T(F16), T(F32), T(I32) };

	for (int i = 0; i < 160; i++)
		compare_product(i % 2);
	for (int i = 0; i < 80; i++)
		compare_convolution(i % 2, i % 8 < 2);
	for (int i = 0; i < 16; i++)
		compare_four_bits(i % 4 < 2 ? 1 : 14,
				  VACCEL_MATMUL_F_INT4 | (i % 2 ? VACCEL_MATMUL_F_ROUND_A : 0));
	for (u32 fn = 0; fn < VACCEL_UNARY_BIT_NOT; fn++)
		compare_rows(OP(UNARY, 2, .function.fn = fn), T(F32), T(F32));
	for (u32 fn = 0; fn < VACCEL_BINARY_BIT_AND; fn++)
		compare_rows(OP(BINARY, 3, .function.fn = fn), T(F32), T(F32));
	for (u32 fn = 0; fn < VACCEL_REDUCE_ARGMAX; fn++) {
		compare_rows(OP(REDUCE, 2, .reduce = { fn, BIT(1) }), T(F32), T(F32));
		compare_rows(OP(SOFTMAX, 2, .along.axis = 1), T(F32), T(F32));
		compare_rows(OP(NORM, 2, .norm = { VDEV_ONE, 1 }), T(F32), T(F32));
		compare_rows(OP(ATTENTION, 4, .attention.scale = VDEV_ONE), T(F32), T(F32));
	}
	for (int i = 0; i < 25; i++) {
		compare_rows(OP(CAST, 2), types[i % 5], types[i / 5]);
		compare_rows(OP(QUANTIZE, 2, .quantize.terms[0].scale = TWO), types[i % 5],
			     types[i / 5]);
	}
	metal_say("cases with VNNI:", vnni_cases);
	metal_say(failures || !vnni_cases ? "not all agree, of" : "all agree, of", cases);
}
