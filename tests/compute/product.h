/* SPDX-License-Identifier: MIT */
/* What the tests of matrix products, convolution and attention share. */
#ifndef TESTS_PRODUCT_H
#define TESTS_PRODUCT_H

#include "device/compute/product/product.h"
#include "rig.h"

#define T(name) VACCEL_TYPE_##name
#define PICK(...) \
	(((s64[]){ __VA_ARGS__ })[rig_random(sizeof((s64[]){ __VA_ARGS__ }) / sizeof(s64))])

/* Of the output, the input and the weights. */
struct types {
	u32 y, x, weights;
};

#define FLOATS ((struct types){ T(F32), T(F32), T(F32) })

/* What an element should be, and the sum of its terms' sizes, which scales the rounding. */
struct sum {
	double value, scale;
};

/* Gives the element of @op's output at @at. The places come in order. */
typedef struct sum reference_fn(const struct vaccel_op *op, const s64 *at);

s64 between(s64 low, s64 high);
struct types any_types(void);
struct vaccel_function any_activation(u32 type);

/* As rig_tensor(), but with floats that sums must round, and odd strides where any will do. */
struct vaccel_tensor operand(u32 type, struct vdev_shape shape, enum layout layout);
struct vaccel_tensor transposed(u32 type, struct vdev_shape shape);
struct vaccel_tensor any_matrix(u32 type, struct vdev_shape shape);

/* A matrix whose leading axes broadcast to @batch. They are taken into @result. */
struct vaccel_tensor any_batched(u32 type, struct vdev_shape batch, struct vdev_shape *result,
				 s64 rows, s64 columns);

/* Absent, or of a shape that broadcasts to @shape. */
struct vaccel_tensor any_addend(u32 type, struct vdev_shape shape);

/* The element of @tensor at a place of @rank axes, to which it broadcasts. */
double value_at(const struct vaccel_tensor *tensor, unsigned int rank, const s64 *at);

void add_term(struct sum *sum, double term);

/* Add @op's residual to @sum, and apply @activation. */
struct sum finish(const struct vaccel_op *op, const struct vaccel_function *activation,
		  const s64 *at, struct sum sum);

/* @op with its weights packed, if the device would have them so. */
struct vaccel_op with_packed_weights(const struct vaccel_op *op);

const struct vdev_product *plan_of(const struct vaccel_op *op);

/* Print @op's operands, and return false. */
bool describe_failure(const struct vaccel_op *op);

/* Does @op, packed if @pack, give @reference's values? */
bool computes(const struct vaccel_op *op, bool pack, reference_fn *reference);

/* Does it give the same bits when its output is its residual? */
bool computes_in_place(const struct vaccel_op *op);

/* Is it refused, with @words in the reason? */
bool is_refused(const struct vaccel_op *op, const char *words);

/* conv_cases.c */

/* @inputs and @outputs are those of one group. Each axis draws its own from the ranges. */
struct conv_case {
	struct types types;
	enum layout images;
	bool transposed;
	unsigned int axes;
	s64 groups, inputs, outputs;
	s64 size[2], kernel[2];
	s64 most_stride, most_dilation, most_pad;
};

struct vaccel_op draw_conv(struct conv_case c);
reference_fn conv_at;

#define EXPECT_REFUSED(sound, change, words)                          \
	do {                                                          \
		struct vaccel_op op = (sound);                        \
		struct vaccel_tensor *t __maybe_unused = op.operands; \
                                                                      \
		ASSERT_EQ(0, vaccel_op_check(&op));                   \
		(void)(change);                                       \
		EXPECT_TRUE(is_refused(&op, words));                  \
	} while (0)

#endif
