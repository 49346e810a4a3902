/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
#ifndef _UAPI_LINUX_VACCEL_OPS_H
#define _UAPI_LINUX_VACCEL_OPS_H

#include <linux/types.h>

/**
 * DOC: Tensor operations
 *
 * Every operand is a strided view with a type of its own. Inputs broadcast as in
 * NumPy. Values are widened on load and converted on store: arithmetic is in
 * float64 if an operand is, else in float32 if one is floating, else in 64-bit
 * integers. An output may be the very same view as an input of an element-wise
 * operation; any other overlap gives unspecified values.
 *
 * No value traps. Integers wrap, an integer divided by zero gives 0, a shift by
 * the width or more gives 0 (or the sign), and a float becomes an integer by
 * truncating and saturating, with NaN as 0. Denormals are flushed to zero. An
 * index out of range faults the queue with ERANGE; a negative one counts from
 * the end.
 *
 * Parameters called real hold the bits of an IEEE 754 binary64 number.
 */

#define VACCEL_MAX_RANK 8
#define VACCEL_MAX_OPERANDS 8
#define VACCEL_MAX_SPATIAL 3

/* The device's code paths. Results are identical on one, and close across them. */
enum vaccel_isa {
	VACCEL_ISA_PORTABLE,
	VACCEL_ISA_AVX2,
	VACCEL_ISA_AVX512,
	VACCEL_ISA_NEON,
};

/* Element types. An operand of VACCEL_TYPE_NONE is absent, and all zero. */
enum vaccel_type {
	VACCEL_TYPE_NONE,
	VACCEL_TYPE_BOOL,
	VACCEL_TYPE_U8,
	VACCEL_TYPE_I8,
	VACCEL_TYPE_U16,
	VACCEL_TYPE_I16,
	VACCEL_TYPE_U32,
	VACCEL_TYPE_I32,
	VACCEL_TYPE_U64,
	VACCEL_TYPE_I64,
	VACCEL_TYPE_F16,
	VACCEL_TYPE_BF16,
	VACCEL_TYPE_F32,
	VACCEL_TYPE_F64,
};

/* A scalar input whose value is in the low bytes of @addr. Its rank is 0. */
#define VACCEL_TENSOR_IMMEDIATE (1U << 0)
/*
 * Weights in the device's own layout, made by VACCEL_OP_PACK. @type and @dims
 * are those of the plain weights; @strides holds what the device put there when
 * it stated the layout.
 */
#define VACCEL_TENSOR_PACKED (1U << 1)

/**
 * struct vaccel_tensor - an operand
 * @addr: the address of element (0, ..., 0), a multiple of the element's size.
 * @type: an &enum vaccel_type.
 * @rank: how many of @dims and @strides count. The rest are ignored.
 * @flags: VACCEL_TENSOR_* bits.
 * @dims: the shape. With a 0 in it, @addr is ignored.
 * @strides: in elements; may be negative, or 0 for an input.
 */
struct vaccel_tensor {
	__u64 addr;
	__u16 type;
	__u16 rank;
	__u32 flags;
	__s64 dims[VACCEL_MAX_RANK];
	__s64 strides[VACCEL_MAX_RANK];
};

/**
 * enum vaccel_op_code - the operations, each with its operands in order
 * @VACCEL_OP_CAST: y, x. A strided copy, a conversion, or from a scalar a fill.
 * @VACCEL_OP_UNARY: y, x.
 * @VACCEL_OP_BINARY: y, a, b.
 * @VACCEL_OP_SELECT: y, condition, a, b. The condition's type is one byte wide.
 * @VACCEL_OP_IOTA: y, start, step: start + step * the row-major index.
 * @VACCEL_OP_REDUCE: y, x. y has x's rank, with 1 for each reduced axis.
 * @VACCEL_OP_SCAN: y, x. A running reduction along one axis.
 * @VACCEL_OP_GATHER: y, x, index: y[i, j, k] = x[i, index[i, j, k], k] for axis 1.
 *	x has y's rank, and off the axis is at least as large, or 1.
 * @VACCEL_OP_SCATTER: y, x, index: the reverse, into what y already holds.
 *	x and index broadcast together.
 * @VACCEL_OP_MATMUL: y, a, b, [bias], [residual], [scales]. The last two axes multiply:
 *	y = activation(alpha * a b + beta * bias + residual).
 *	The residual may be the very same view as y, here and in a convolution.
 *	With scales, b is one matrix of quantized weights, of int8. Its rows form as
 *	many equal groups as scales has rows, and each element counts times the scale
 *	of its group and column. The arithmetic must then be in float32.
 * @VACCEL_OP_CONV: y, x, weights, [bias], [residual]:
 *	y = activation(x * weights + bias + residual). Shapes are N, C, then 1 to 3
 *	spatial axes, and M, C / groups, spatial; strides decide the layout, and
 *	channels-last is the fastest.
 * @VACCEL_OP_POOL: y, x, [indices]. The last is an output: the row-major place
 *	of each maximum among its channel's spatial axes.
 * @VACCEL_OP_SOFTMAX: y, x.
 * @VACCEL_OP_NORM: y, x, [scale], [bias], [mean], [rstd]. Normalises over the
 *	axes from @norm.axis on. Scale and bias broadcast to x; the last two are
 *	outputs, shaped as by a reduction.
 * @VACCEL_OP_ATTENTION: y, q, k, v, [mask]: softmax(scale * q k' + mask) v over
 *	the last two axes. A boolean mask keeps what is true.
 * @VACCEL_OP_PACK: packed, weights. Packs b of a matrix product, or the weights
 *	of a convolution. Pieces that are cut along the outputs at multiples of 64,
 *	and packed one after another, make the same bytes as the whole.
 * @VACCEL_OP_SORT: [y], x, [indices]. The first elements, in stable order along
 *	one axis, and where they were. y has x's type. NaN sorts above all else.
 * @VACCEL_OP_QUANTIZE: y, a, [b], [scale], [zero]. Element-wise, in float32. With a
 *	and b each standing for what its entry of @quantize.terms says:
 *	y = activation(a + b) / scale. If y has an integer type, that is rounded, halves
 *	to even, and then zero is added.
 * @VACCEL_OP_QMATMUL: y, a, b, [bias], [residual], [scales], [a_zero], [b_zero].
 *	a and b are int8 or uint8, and (a - a_zero) (b - b_zero) is summed exactly in 32
 *	bits, which wrap. A bias of int32 joins that sum. If y is int32, that is all.
 *	Otherwise, in float32 and with a bias that is floating-point,
 *	y = activation(scales * sum + bias + residual); and if y is int8 or uint8, that
 *	is quantized as @qmatmul.output says. A zero point has its factor's type. a_zero
 *	is one number; bias, scales and b_zero are one number, or a vector with one for
 *	each column.
 * @VACCEL_OP_QCONV: the same for a convolution that is not transposed, with
 *	@conv.output. Padding stands for a_zero.
 * @VACCEL_OP_UNARY_GRADIENT: dx, dy, x. Element-wise, in float32: dy times the slope at x
 *	of CLIP, LEAKY_RELU, SILU or either GELU. For SIGMOID and TANH, x is their result.
 *	RELU stops the gradient where x is at most alpha. A limit is first rounded to x's type.
 * @VACCEL_OP_NORM_GRADIENT: dx, dy, x, [scale], [mean], rstd, [dscale], [dbias]. The
 *	gradient of NORM, in float32, from its statistics; with no mean, that of RMS norm.
 *	The last two are outputs, shaped as by a reduction, for a scale that is too.
 */
enum vaccel_op_code {
	VACCEL_OP_CAST,
	VACCEL_OP_UNARY,
	VACCEL_OP_BINARY,
	VACCEL_OP_SELECT,
	VACCEL_OP_IOTA,
	VACCEL_OP_REDUCE,
	VACCEL_OP_SCAN,
	VACCEL_OP_GATHER,
	VACCEL_OP_SCATTER,
	VACCEL_OP_MATMUL,
	VACCEL_OP_CONV,
	VACCEL_OP_POOL,
	VACCEL_OP_SOFTMAX,
	VACCEL_OP_NORM,
	VACCEL_OP_ATTENTION,
	VACCEL_OP_PACK,
	VACCEL_OP_SORT,
	VACCEL_OP_QUANTIZE,
	VACCEL_OP_QMATMUL,
	VACCEL_OP_QCONV,
	VACCEL_OP_UNARY_GRADIENT,
	VACCEL_OP_NORM_GRADIENT,
};

enum vaccel_unary_fn {
	VACCEL_UNARY_IDENTITY,
	VACCEL_UNARY_RELU,
	VACCEL_UNARY_CLIP, /* min(max(x, alpha), beta) */
	VACCEL_UNARY_LEAKY_RELU, /* alpha * x below 0 */
	VACCEL_UNARY_GELU,
	VACCEL_UNARY_GELU_TANH,
	VACCEL_UNARY_SIGMOID,
	VACCEL_UNARY_SILU,
	VACCEL_UNARY_TANH,
	VACCEL_UNARY_HARD_SIGMOID, /* alpha * x + beta, clipped to [0, 1] */
	VACCEL_UNARY_HARD_SWISH, /* x times that */
	VACCEL_UNARY_ELU, /* beta * (x, or alpha * (exp(x) - 1) below 0) */
	VACCEL_UNARY_SOFTPLUS,
	VACCEL_UNARY_AFFINE, /* alpha * x + beta */
	VACCEL_UNARY_NEG,
	VACCEL_UNARY_ABS,
	VACCEL_UNARY_SIGN,
	VACCEL_UNARY_FLOOR,
	VACCEL_UNARY_CEIL,
	VACCEL_UNARY_ROUND, /* halves to even */
	VACCEL_UNARY_TRUNC,
	VACCEL_UNARY_RECIPROCAL,
	VACCEL_UNARY_SQRT,
	VACCEL_UNARY_RSQRT,
	VACCEL_UNARY_EXP,
	VACCEL_UNARY_EXPM1,
	VACCEL_UNARY_LOG,
	VACCEL_UNARY_LOG1P,
	VACCEL_UNARY_ERF,
	VACCEL_UNARY_SIN,
	VACCEL_UNARY_COS,
	VACCEL_UNARY_TAN,
	VACCEL_UNARY_ASIN,
	VACCEL_UNARY_ACOS,
	VACCEL_UNARY_ATAN,
	VACCEL_UNARY_SINH,
	VACCEL_UNARY_COSH,
	VACCEL_UNARY_ASINH,
	VACCEL_UNARY_ACOSH,
	VACCEL_UNARY_ATANH,
	VACCEL_UNARY_IS_NAN,
	VACCEL_UNARY_IS_INF,
	VACCEL_UNARY_NOT,
	VACCEL_UNARY_BIT_NOT,
};

enum vaccel_binary_fn {
	VACCEL_BINARY_ADD,
	VACCEL_BINARY_SUB,
	VACCEL_BINARY_MUL,
	VACCEL_BINARY_DIV, /* integers truncate */
	VACCEL_BINARY_ADD_SCALED, /* a + alpha * b */
	VACCEL_BINARY_FLOOR_DIV,
	VACCEL_BINARY_MOD, /* with the sign of b */
	VACCEL_BINARY_FMOD, /* with the sign of a */
	VACCEL_BINARY_POW,
	VACCEL_BINARY_MAX, /* this and the next pass NaN on */
	VACCEL_BINARY_MIN,
	VACCEL_BINARY_PRELU, /* a, or a * b below 0 */
	VACCEL_BINARY_THRESHOLD, /* a where b > alpha, else 0 */
	VACCEL_BINARY_EQ,
	VACCEL_BINARY_NE,
	VACCEL_BINARY_LT,
	VACCEL_BINARY_LE,
	VACCEL_BINARY_GT,
	VACCEL_BINARY_GE,
	VACCEL_BINARY_AND,
	VACCEL_BINARY_OR,
	VACCEL_BINARY_XOR,
	VACCEL_BINARY_BIT_AND,
	VACCEL_BINARY_BIT_OR,
	VACCEL_BINARY_BIT_XOR,
	VACCEL_BINARY_SHIFT_LEFT,
	VACCEL_BINARY_SHIFT_RIGHT,
};

/* Scans and scatters take the first four; pooling takes MAX and MEAN. */
enum vaccel_reduce_fn {
	VACCEL_REDUCE_SUM,
	VACCEL_REDUCE_PROD,
	VACCEL_REDUCE_MAX,
	VACCEL_REDUCE_MIN,
	VACCEL_REDUCE_MEAN,
	VACCEL_REDUCE_SUM_ABS,
	VACCEL_REDUCE_SUM_SQUARES,
	VACCEL_REDUCE_ANY,
	VACCEL_REDUCE_ALL,
	VACCEL_REDUCE_ARGMAX, /* the row-major place among the reduced axes */
	VACCEL_REDUCE_ARGMIN,
};

/**
 * struct vaccel_function - an element-wise function
 * @fn: an &enum vaccel_unary_fn, or for VACCEL_OP_BINARY an &enum vaccel_binary_fn.
 * @pad: zero.
 * @alpha: real.
 * @beta: real.
 */
struct vaccel_function {
	__u32 fn;
	__u32 pad;
	__u64 alpha;
	__u64 beta;
};

/**
 * struct vaccel_window - how a kernel moves over the spatial axes
 * @stride: from 1.
 * @dilation: from 1.
 * @pad_begin: elements of padding before each axis.
 * @pad_end: and after it.
 */
struct vaccel_window {
	__u32 stride[VACCEL_MAX_SPATIAL];
	__u32 dilation[VACCEL_MAX_SPATIAL];
	__u32 pad_begin[VACCEL_MAX_SPATIAL];
	__u32 pad_end[VACCEL_MAX_SPATIAL];
};

/**
 * struct vaccel_quantization - how a stored number q stands for (q - zero) * scale
 * @scale: real.
 * @zero: within the range of q's type, where that is an output.
 * @pad: zero.
 */
struct vaccel_quantization {
	__u64 scale;
	__s32 zero;
	__u32 pad;
};

#define VACCEL_REDUCE_F_LAST (1U << 0) /* ties go to the last index */
#define VACCEL_SCAN_F_EXCLUSIVE (1U << 0)
#define VACCEL_INDEX_F_COMBINE (1U << 0) /* scatter combines by @fn; else the last wins */
#define VACCEL_INDEX_F_NO_WRAP (1U << 1) /* a negative index is out of range */
/* With scales: each byte of b holds two rows' signed 4-bit weights, the first in its low half. */
#define VACCEL_MATMUL_F_INT4 (1U << 0)
/* With 4-bit weights: each run of 32 elements of a may be rounded to 8 bits and a scale. */
#define VACCEL_MATMUL_F_ROUND_A (1U << 1)
#define VACCEL_CONV_F_TRANSPOSED (1U << 0) /* weights are C, M / groups, spatial */
#define VACCEL_POOL_F_CEIL (1U << 0) /* round the output's size up */
#define VACCEL_POOL_F_COUNT_PAD (1U << 1) /* a mean counts padding */
#define VACCEL_SOFTMAX_F_LOG (1U << 0)
#define VACCEL_NORM_F_RMS (1U << 0) /* do not subtract the mean */
#define VACCEL_ATTENTION_F_CAUSAL (1U << 0) /* query i sees keys 0 to i */
#define VACCEL_SORT_F_DESCENDING (1U << 0)

/**
 * struct vaccel_op - the description of one operation
 * @code: an &enum vaccel_op_code.
 * @count: operands present in memory. The description ends after them, and the
 *	others are absent.
 * @flags: the operation's VACCEL_*_F_* bits.
 * @function: for UNARY, BINARY and UNARY_GRADIENT.
 * @reduce: for REDUCE.
 * @reduce.fn: an &enum vaccel_reduce_fn.
 * @reduce.axes: a bit for each reduced axis.
 * @along: for SCAN, GATHER, SCATTER, SOFTMAX and SORT.
 * @along.fn: an &enum vaccel_reduce_fn, where one applies.
 * @along.axis: from 0.
 * @matmul: for MATMUL.
 * @matmul.activation: applied last.
 * @matmul.alpha: real; scales the product.
 * @matmul.beta: real; scales the bias.
 * @conv: for CONV and QCONV.
 * @conv.activation: applied last.
 * @conv.window: how the weights move.
 * @conv.groups: from 1.
 * @conv.output_pad: what a transposed one adds to the end of each axis.
 * @conv.output: for QCONV: of an output of 8 bits, and else all zero.
 * @pool: for POOL.
 * @pool.window: how the kernel moves.
 * @pool.kernel: its size.
 * @pool.fn: an &enum vaccel_reduce_fn.
 * @norm: for NORM and NORM_GRADIENT.
 * @norm.epsilon: real; added to the variance. The gradient ignores it.
 * @norm.axis: the first that is normalised.
 * @attention: for ATTENTION.
 * @attention.scale: real.
 * @quantize: for QUANTIZE.
 * @quantize.activation: applied to the sum.
 * @quantize.terms: of a and of b. That of an absent b is all zero.
 * @qmatmul: for QMATMUL.
 * @qmatmul.activation: applied before the output is quantized.
 * @qmatmul.output: of an output of 8 bits, and else all zero.
 * @words: all the parameters. What the operation does not use must be zero.
 * @operands: the main output, then the rest.
 */
struct vaccel_op {
	__u16 code;
	__u16 count;
	__u32 flags;
	union {
		struct vaccel_function function;
		struct {
			__u32 fn;
			__u32 axes;
		} reduce;
		struct {
			__u32 fn;
			__u32 axis;
		} along;
		struct {
			struct vaccel_function activation;
			__u64 alpha;
			__u64 beta;
		} matmul;
		struct {
			struct vaccel_function activation;
			struct vaccel_window window;
			__u32 groups;
			__u32 output_pad[VACCEL_MAX_SPATIAL];
			struct vaccel_quantization output;
		} conv;
		struct {
			struct vaccel_window window;
			__u32 kernel[VACCEL_MAX_SPATIAL];
			__u32 fn;
		} pool;
		struct {
			__u64 epsilon;
			__u32 axis;
		} norm;
		struct {
			__u64 scale;
		} attention;
		struct {
			struct vaccel_function activation;
			struct vaccel_quantization terms[2];
		} quantize;
		struct {
			struct vaccel_function activation;
			struct vaccel_quantization output;
		} qmatmul;
		__u64 words[15];
	};
	struct vaccel_tensor operands[VACCEL_MAX_OPERANDS];
};

#endif
