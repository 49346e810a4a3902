/* SPDX-License-Identifier: MIT */
/*
 * The operators of <vaccel/builder.h>, each written once for every front end.
 *
 * An operator is a function from views to the device's operations. It knows nothing of where those
 * go: the builder's two functions give it memory and take its operations. sinks.c has the builders
 * that queue and record, and lib/model/ir/builder.c the one that adds to a model.
 *
 * The helpers here pass tensors by value, so that an operator reads as its formula. None returns
 * an error. The first failure is kept in the builder, and from then on they emit nothing and return
 * tensors that mean nothing: check b->error before you divide by a dimension.
 */
#ifndef VOP_OPS_H
#define VOP_OPS_H

#include <vaccel/builder.h>

#include "device/base.h"
#include "runtime/error.h"

/* No tensor. It also serves as the shape of a scalar, and as a row-major layout. */
extern const struct vaccel_tensor vop_absent;

/* A bit for each axis from @axis up to @rank. */
#define VOP_AXES_FROM(axis, rank) ((uint32_t)(BIT(rank) - BIT(axis)))

/* builder.c: failure, outputs and operations */

#define vop_fail(b, err, ...) ((b)->error = (b)->error ?: vrt_fail(err, __VA_ARGS__))
/* Make a call that returns an errno, unless the builder has failed. */
#define vop_try(b, call) ((b)->error = (b)->error ?: (call))

static inline bool vop_has(const struct vaccel_tensor *tensor)
{
	return tensor && tensor->type;
}

/* An argument of a public function, by value. The first may be absent; the second fails if so. */
struct vaccel_tensor vop_optional(struct vaccel_builder *b, const struct vaccel_tensor *tensor);
struct vaccel_tensor vop_input(struct vaccel_builder *b, const struct vaccel_tensor *tensor);

/* Whether a structure of options can be read. It fails if not. */
#define vop_has_options(b, options) vop_check_size(b, options, sizeof(*(options)))
bool vop_check_size(struct vaccel_builder *b, const void *options, size_t size);

/* An output that gets its shape and memory when it is first written, and lasts for the operator. */
struct vaccel_tensor vop_temporary(enum vaccel_type type);

/* Whether an output is still without a shape: a temporary, or one from vaccel_result(). */
bool vop_is_pending(const struct vaccel_tensor *y);

/*
 * Give a pending output the dimensions of @shape, laid out as @like is if that has as many axes.
 * Check that any other output has them. Returns the output.
 */
struct vaccel_tensor vop_output(struct vaccel_builder *b, struct vaccel_tensor *y,
				struct vaccel_tensor shape, struct vaccel_tensor like);

/* As vop_output(), but an output that has a shape needs only as many elements. Returns a view. */
struct vaccel_tensor vop_output_view(struct vaccel_builder *b, struct vaccel_tensor *y,
				     struct vaccel_tensor shape, struct vaccel_tensor like);

/* Whether the devices have this operation, which an older module may not, and take @op. */
bool vop_device_takes(const struct vaccel_op *op);

/* Emit @op with @y as its main output, and return that. */
struct vaccel_tensor vop_emit(struct vaccel_builder *b, struct vaccel_op *op,
			      struct vaccel_tensor *y);

/* view.c: shapes, for which a tensor with no address serves, and other views of the same memory */

#define VOP_SHAPE(...)                                                                     \
	((struct vaccel_tensor){ .rank = sizeof((__s64[]){ __VA_ARGS__ }) / sizeof(__s64), \
				 .dims = { __VA_ARGS__ } })

static inline bool vop_same_shape(struct vaccel_tensor a, struct vaccel_tensor b)
{
	for (unsigned int axis = 0; axis < min(a.rank, b.rank); axis++)
		if (a.dims[axis] != b.dims[axis])
			return false;
	return a.rank == b.rank;
}

/* The product of the dimensions on @axes. */
int64_t vop_count(struct vaccel_tensor x, uint32_t axes);
/* The shape of @x with 1 on each of @axes. */
struct vaccel_tensor vop_reduced(struct vaccel_tensor x, uint32_t axes);
/* Axes from the largest stride to the smallest; those of one element keep their place. */
void vop_memory_order(const struct vaccel_tensor *x, unsigned int order[VACCEL_MAX_RANK]);

/* The first copies if it must. The second is for outputs, and then fails with -EOPNOTSUPP. */
struct vaccel_tensor vop_reshape(struct vaccel_builder *b, struct vaccel_tensor x,
				 struct vaccel_tensor shape);
struct vaccel_tensor vop_view(struct vaccel_builder *b, struct vaccel_tensor x,
			      struct vaccel_tensor shape);
struct vaccel_tensor vop_broadcast(struct vaccel_builder *b, struct vaccel_tensor x,
				   struct vaccel_tensor shape);
struct vaccel_tensor vop_transpose(struct vaccel_builder *b, struct vaccel_tensor x,
				   unsigned int first, unsigned int second);
struct vaccel_tensor vop_slice(struct vaccel_builder *b, struct vaccel_tensor x, unsigned int axis,
			       int64_t start, int64_t count, int64_t step);
/* Transpose the matrices in the last two axes. */
struct vaccel_tensor vop_swap_last(struct vaccel_builder *b, struct vaccel_tensor x);
/* Make two axes of one, the first of them with @parts elements. */
struct vaccel_tensor vop_split(struct vaccel_builder *b, struct vaccel_tensor x, unsigned int axis,
			       int64_t parts);
/* Remove an axis of one element. */
struct vaccel_tensor vop_squeeze(struct vaccel_tensor x, unsigned int axis);
/* All of @x as a vector that broadcasts along @axis of a tensor of @rank. */
struct vaccel_tensor vop_along(struct vaccel_builder *b, struct vaccel_tensor x, unsigned int axis,
			       unsigned int rank);

/* math.c: one operation each. Those that end in _to write @y; the others make a temporary. */

/* The type in which arithmetic on @type is done: float32 for the 16-bit floats. */
enum vaccel_type vop_wide(enum vaccel_type type);
/* A scalar to compute with @partner: float64 if that is, else float32. */
struct vaccel_tensor vop_real(struct vaccel_tensor partner, double value);

struct vaccel_tensor vop_cast_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				 struct vaccel_tensor x);
struct vaccel_tensor vop_unary_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				  enum vaccel_unary_fn fn, struct vaccel_tensor x, double alpha,
				  double beta);
struct vaccel_tensor vop_binary_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				   enum vaccel_binary_fn fn, struct vaccel_tensor left,
				   struct vaccel_tensor right);
/* @left + @factor * @right. */
struct vaccel_tensor vop_add_scaled_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				       struct vaccel_tensor left, struct vaccel_tensor right,
				       double factor);
struct vaccel_tensor vop_select_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				   struct vaccel_tensor condition, struct vaccel_tensor if_true,
				   struct vaccel_tensor if_false);
/* Returns a view of @y that has the reduced axes. */
struct vaccel_tensor vop_reduce_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				   enum vaccel_reduce_fn fn, struct vaccel_tensor x, uint32_t axes);
/* Undo a broadcast: sum @x over the axes that @y, which has its shape, lacks or has as 1. */
void vop_sum_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor x);
/* Zero @y, and add @x at the places that @index gives along @axis. */
void vop_scatter_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor x,
		    struct vaccel_tensor index, unsigned int axis);

/* A copy of @x in vop_wide() of its type, laid out as @like is. */
struct vaccel_tensor vop_widened(struct vaccel_builder *b, struct vaccel_tensor x,
				 struct vaccel_tensor like);
struct vaccel_tensor vop_unary(struct vaccel_builder *b, enum vaccel_unary_fn fn,
			       struct vaccel_tensor x);
/* @x * @scale + @shift. */
struct vaccel_tensor vop_affine(struct vaccel_builder *b, struct vaccel_tensor x, double scale,
				double shift);
struct vaccel_tensor vop_binary(struct vaccel_builder *b, enum vaccel_binary_fn fn,
				struct vaccel_tensor left, struct vaccel_tensor right);
struct vaccel_tensor vop_select(struct vaccel_builder *b, struct vaccel_tensor condition,
				struct vaccel_tensor if_true, struct vaccel_tensor if_false);
struct vaccel_tensor vop_reduce(struct vaccel_builder *b, enum vaccel_reduce_fn fn,
				struct vaccel_tensor x, uint32_t axes);
/* As VACCEL_OP_GATHER, with no negative indices. */
struct vaccel_tensor vop_gather(struct vaccel_builder *b, struct vaccel_tensor x,
				struct vaccel_tensor index, unsigned int axis);
/* A vector of @count integers: @start, @start + @step and so on. */
struct vaccel_tensor vop_iota(struct vaccel_builder *b, int64_t count, int64_t start, int64_t step);

#define vop_sub(b, left, right) vop_binary(b, VACCEL_BINARY_SUB, left, right)
#define vop_mul(b, left, right) vop_binary(b, VACCEL_BINARY_MUL, left, right)

/*
 * The device keeps a product's running sums in its output, if that has their type. So past this
 * depth, a 16-bit output is reached sooner by way of float32.
 */
#define VOP_DEEP_PRODUCT 512

/* matmul.c: @alpha @left @right + @bias; and the product summed as by vop_sum_to(). */
struct vaccel_tensor vop_matmul(struct vaccel_builder *b, struct vaccel_tensor left,
				struct vaccel_tensor right, struct vaccel_tensor bias,
				double alpha);
void vop_matmul_sum_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor left,
		       struct vaccel_tensor right, double alpha);

/* conv.c: a convolution whose padding at the end is whatever gives it the shape of @y. */
void vop_conv_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor x,
		 struct vaccel_tensor weights, struct vaccel_tensor bias,
		 const struct vaccel_sliding *sliding);

/*
 * The device is slow at some large convolutions in the caller's layout or type. For those, this
 * replaces @x and @weights by copies, and @y by a temporary, and returns true: the caller must then
 * cast that to the real output.
 */
bool vop_conv_stage(struct vaccel_builder *b, struct vaccel_tensor *y, struct vaccel_tensor *x,
		    struct vaccel_tensor *weights, int64_t groups);

/* conv_weights.c: the gradient of the weights of a convolution from @large to @small. */
void vop_conv_weights_gradient(struct vaccel_builder *b, struct vaccel_tensor dweights,
			       struct vaccel_tensor large, struct vaccel_tensor small,
			       const struct vaccel_sliding *sliding);

/* conv_transposed.c: vop_conv_to() of a transposed one, whose shapes and window have been checked. */
void vop_conv_transposed_to(struct vaccel_builder *b, struct vaccel_tensor y,
			    struct vaccel_tensor x, struct vaccel_tensor weights,
			    struct vaccel_tensor bias, const struct vaccel_sliding *sliding);

/* Fail unless a convolution of @large with this window has the spatial sizes of @small. */
void vop_check_images(struct vaccel_builder *b, const struct vaccel_sliding *sliding,
		      struct vaccel_tensor large, struct vaccel_tensor small,
		      struct vaccel_tensor weights);

/* adaptive_pool.c: between images that have elements, and differ only in their spatial sizes. */
void vop_uneven_max_to(struct vaccel_builder *b, struct vaccel_tensor y,
		       struct vaccel_tensor *indices, struct vaccel_tensor x);
void vop_uneven_mean_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor x);
void vop_uneven_mean_backward_to(struct vaccel_builder *b, struct vaccel_tensor dx,
				 struct vaccel_tensor dy);

/* reduce.c: the sum of the squared deviations from @mean over @axes, in @type. */
struct vaccel_tensor vop_squared_deviations(struct vaccel_builder *b, struct vaccel_tensor x,
					    struct vaccel_tensor mean, uint32_t axes,
					    enum vaccel_type type);

#endif
