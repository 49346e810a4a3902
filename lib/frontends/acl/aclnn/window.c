// SPDX-License-Identifier: MIT
/* Operators on images. */
#include "executor.h"

#define IMAGE(parameter, rank) read_image(e, parameter, #parameter, rank)
#define SIZES(to, parameter, count) read_sizes(e, to, INTS(parameter), count, #parameter)

/* With its channels on axis 1. It gets an axis of one sample if it is one short of @rank. */
static struct vaccel_tensor read_image(struct executor *e, const aclTensor *name, const char *role,
				       unsigned int rank)
{
	const struct strided *tensor = read_object(e, ACL_KIND_STRIDED, name, role);
	struct vaccel_tensor x = read_tensor(e, name, role);
	int64_t dims[VACCEL_MAX_RANK + 1] = { 1 };

	if (tensor && (tensor->format == ACL_FORMAT_NHWC || tensor->format == ACL_FORMAT_NDHWC ||
		       tensor->format == ACL_FORMAT_HWCN))
		refuse(e, "%s has format %d; give its axes as N, C and then the spatial ones", role,
		       tensor->format);
	if (x.rank != rank && x.rank + 1U != rank)
		refuse(e, "%s must have rank %u, or one less", role, rank);
	for (unsigned int i = 0; i < x.rank; i++)
		dims[1 + i] = x.dims[i];
	if (x.rank < rank)
		attempt(e, vaccel_tensor_broadcast(&x, rank, dims));
	return x;
}

/* One value for each of @count axes; or any other number of equal ones, for all. */
static void read_sizes(struct executor *e, uint32_t *to, const struct int_array *list,
		       unsigned int count, const char *role)
{
	if (!list->count)
		refuse(e, "%s is empty", role);
	for (size_t i = 0; i < list->count; i++) {
		if (list->values[i] < 0 || list->values[i] > INT32_MAX)
			refuse(e, "a value of %s is out of range", role);
		if (list->count != count && list->values[i] != list->values[0])
			refuse(e, "vaccel takes %u values of %s, or else equal ones", count, role);
	}
	for (unsigned int i = 0; i < count && !failed(e); i++)
		to[i] = list->values[list->count == count ? i : 0];
}

/* An empty @stride stands for the kernel's size. Only a convolution has no @kernel. */
static struct vaccel_sliding read_window(struct executor *e, unsigned int count,
					 const aclIntArray *kernel, const aclIntArray *stride,
					 const aclIntArray *padding, const aclIntArray *dilation)
{
	struct vaccel_sliding sliding;

	vaccel_sliding_init(&sliding);
	if (kernel)
		SIZES(sliding.kernel, kernel, count);
	read_sizes(e, sliding.window.stride,
		   INTS(stride)->count || !kernel ? INTS(stride) : INTS(kernel), count, "stride");
	if (INTS(padding)->count) {
		SIZES(sliding.window.pad_begin, padding, count);
		SIZES(sliding.window.pad_end, padding, count);
	}
	if (dilation && INTS(dilation)->count)
		SIZES(sliding.window.dilation, dilation, count);
	return sliding;
}

static struct vaccel_sliding read_plane_window(struct executor *e, const aclIntArray *kernelSize,
					       const aclIntArray *stride,
					       const aclIntArray *padding,
					       const aclIntArray *dilation)
{
	(void)INTS(kernelSize);
	return read_window(e, 2, kernelSize, stride, padding, dilation);
}

static void pool(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		 enum vaccel_reduce_fn fn, struct vaccel_sliding sliding, bool rounds_up,
		 bool counts_padding)
{
	sliding.flags = (rounds_up ? VACCEL_POOL_F_CEIL : 0) |
			(counts_padding ? VACCEL_POOL_F_COUNT_PAD : 0);
	vaccel_build_pool(e->builder, &y, NULL, &x, fn, &sliding);
}

OPERATOR(AvgPool2d,
	 (ONLY_ZERO(divisorOverride),
	  pool(e, IMAGE(out, 4), IMAGE(self, 4), VACCEL_REDUCE_MEAN,
	       read_plane_window(e, kernelSize, strides, paddings, NULL), ceilMode,
	       countIncludePad)),
	 const aclTensor *self, const aclIntArray *kernelSize, const aclIntArray *strides,
	 const aclIntArray *paddings, bool ceilMode, bool countIncludePad, int64_t divisorOverride,
	 CUBE_MATH_TYPE, const aclTensor *out)
OPERATOR(MaxPool,
	 (ONLY_ZERO(autoPad),
	  pool(e, IMAGE(out, 4), IMAGE(self, 4), VACCEL_REDUCE_MAX,
	       read_plane_window(e, kernelShape, strides, pads, dilations), ceilMode, false)),
	 const aclTensor *self, const aclIntArray *kernelShape, const aclIntArray *strides,
	 int64_t autoPad, const aclIntArray *pads, const aclIntArray *dilations, int64_t ceilMode,
	 const aclTensor *out)

static void unfold(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		   struct vaccel_sliding sliding)
{
	vaccel_build_unfold(e->builder, &y, &x, &sliding);
}

OPERATOR(Im2col,
	 unfold(e, IMAGE(out, 3), IMAGE(self, 4),
		read_plane_window(e, kernelSize, stride, padding, dilation)),
	 const aclTensor *self, const aclIntArray *kernelSize, const aclIntArray *dilation,
	 const aclIntArray *padding, const aclIntArray *stride, const aclTensor *out)

static void upsample(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		     const aclIntArray *outputSize)
{
	struct vaccel_tensor shape = x;
	uint32_t size[2] = { 0 };

	SIZES(size, outputSize, 2);
	shape.dims[2] = size[0];
	shape.dims[3] = size[1];
	require_shape(e, y, shape);
	vaccel_build_resize_nearest(e->builder, &y, &x);
}

OPERATOR(UpsampleNearest2d, upsample(e, IMAGE(out, 4), IMAGE(self, 4), outputSize),
	 const aclTensor *self, const aclIntArray *outputSize, const aclTensor *out)

static void convolve(struct executor *e, const aclTensor *input, const aclTensor *weight,
		     struct vaccel_tensor bias, const aclIntArray *stride,
		     const aclIntArray *padding, const aclIntArray *dilation, bool transposed,
		     const aclIntArray *outputPadding, int64_t groups, const aclTensor *output)
{
	unsigned int rank = TENSOR(weight).rank;
	struct vaccel_tensor x = IMAGE(input, rank), weights = IMAGE(weight, rank),
			     y = IMAGE(output, rank);
	struct vaccel_sliding sliding;

	if (rank < 3 || rank > 2 + VACCEL_MAX_SPATIAL || groups < 1 || groups > INT32_MAX) {
		refuse(e, "weight must have a rank from 3 to %d, and groups be positive",
		       2 + VACCEL_MAX_SPATIAL);
		return;
	}
	sliding = read_window(e, rank - 2, NULL, stride, padding, dilation);
	sliding.groups = groups;
	if (transposed) {
		sliding.flags = VACCEL_CONV_F_TRANSPOSED;
		SIZES(sliding.output_pad, outputPadding, rank - 2);
	}
	vaccel_build_conv(e->builder, &y, &x, &weights, &bias, &sliding);
}

OPERATOR(Convolution,
	 convolve(e, input, weight, OPTIONAL(bias), stride, padding, dilation, transposed,
		  outputPadding, groups, output),
	 const aclTensor *input, const aclTensor *weight, const aclTensor *bias,
	 const aclIntArray *stride, const aclIntArray *padding, const aclIntArray *dilation,
	 bool transposed, const aclIntArray *outputPadding, int64_t groups, const aclTensor *output,
	 CUBE_MATH_TYPE)
