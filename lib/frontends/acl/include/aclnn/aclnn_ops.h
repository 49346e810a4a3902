/* SPDX-License-Identifier: MIT */
/* aclnn's operators. Each header in aclnnop/ includes this one. */
#ifndef VACCEL_ACLNN_OPS_H
#define VACCEL_ACLNN_OPS_H

#include "aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * An operator is two calls. aclnnNameGetWorkspaceSize() checks the operands and makes an executor,
 * after which their descriptors may be destroyed. aclnnName() queues it, with a workspace in device
 * memory that must last until it has run.
 */
#define ACLNN_OPERATOR(name, ...)                                                                 \
	aclnnStatus aclnn##name##GetWorkspaceSize(__VA_ARGS__, uint64_t *workspaceSize,           \
						  aclOpExecutor **executor);                      \
	aclnnStatus aclnn##name(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, \
				aclrtStream stream)

/* Element-wise */

ACLNN_OPERATOR(Abs, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Add, const aclTensor *self, const aclTensor *other, const aclScalar *alpha,
	       const aclTensor *out);
ACLNN_OPERATOR(Adds, const aclTensor *self, const aclScalar *other, const aclScalar *alpha,
	       const aclTensor *out);
ACLNN_OPERATOR(Arange, const aclScalar *start, const aclScalar *end, const aclScalar *step,
	       const aclTensor *out);
ACLNN_OPERATOR(Cast, const aclTensor *self, aclDataType dtype, const aclTensor *out);
ACLNN_OPERATOR(Clamp, const aclTensor *self, const aclScalar *min, const aclScalar *max,
	       const aclTensor *out);
ACLNN_OPERATOR(ClampMax, const aclTensor *self, const aclScalar *other, const aclTensor *out);
ACLNN_OPERATOR(ClampMin, const aclTensor *self, const aclScalar *other, const aclTensor *out);
ACLNN_OPERATOR(Cos, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Div, const aclTensor *self, const aclTensor *other, const aclTensor *out);
ACLNN_OPERATOR(Divs, const aclTensor *self, const aclScalar *other, const aclTensor *out);
ACLNN_OPERATOR(Elu, const aclTensor *self, const aclScalar *alpha, const aclScalar *scale,
	       const aclScalar *inputScale, const aclTensor *out);
ACLNN_OPERATOR(EqTensor, const aclTensor *self, const aclTensor *other, const aclTensor *out);
ACLNN_OPERATOR(Exp, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(GeGluV3, const aclTensor *self, int64_t dim, int64_t approximate, bool activateLeft,
	       const aclTensor *out, const aclTensor *outGelu);
ACLNN_OPERATOR(Gelu, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(GeluV2, const aclTensor *x, int64_t approximate, const aclTensor *y);
ACLNN_OPERATOR(GtScalar, const aclTensor *self, const aclScalar *other, const aclTensor *out);
ACLNN_OPERATOR(Hardsigmoid, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Hardswish, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(InplaceAdd, const aclTensor *self, const aclTensor *other, const aclScalar *alpha);
ACLNN_OPERATOR(InplaceAdds, const aclTensor *self, const aclScalar *other, const aclScalar *alpha);
ACLNN_OPERATOR(InplaceClampMax, const aclTensor *self, const aclScalar *other);
ACLNN_OPERATOR(InplaceCopy, const aclTensor *self, const aclTensor *src);
ACLNN_OPERATOR(InplaceCos, const aclTensor *self);
ACLNN_OPERATOR(InplaceDiv, const aclTensor *self, const aclTensor *other);
ACLNN_OPERATOR(InplaceDivs, const aclTensor *self, const aclScalar *other);
ACLNN_OPERATOR(InplaceExp, const aclTensor *self);
ACLNN_OPERATOR(InplaceFillScalar, const aclTensor *self, const aclScalar *value);
ACLNN_OPERATOR(InplaceMaskedFillScalar, const aclTensor *self, const aclTensor *mask,
	       const aclScalar *value);
ACLNN_OPERATOR(InplaceMul, const aclTensor *self, const aclTensor *other);
ACLNN_OPERATOR(InplaceMuls, const aclTensor *self, const aclScalar *other);
ACLNN_OPERATOR(InplacePowTensorTensor, const aclTensor *self, const aclTensor *other);
ACLNN_OPERATOR(InplaceSin, const aclTensor *self);
ACLNN_OPERATOR(InplaceSub, const aclTensor *self, const aclTensor *other, const aclScalar *alpha);
ACLNN_OPERATOR(InplaceSubs, const aclTensor *self, const aclScalar *other, const aclScalar *alpha);
ACLNN_OPERATOR(InplaceThreshold, const aclTensor *self, const aclScalar *threshold,
	       const aclScalar *value);
ACLNN_OPERATOR(InplaceZero, const aclTensor *self);
ACLNN_OPERATOR(LeakyRelu, const aclTensor *self, const aclScalar *negativeSlope,
	       const aclTensor *out);
ACLNN_OPERATOR(Log, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(LogicalNot, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Mul, const aclTensor *self, const aclTensor *other, const aclTensor *out);
ACLNN_OPERATOR(Muls, const aclTensor *self, const aclScalar *other, const aclTensor *out);
ACLNN_OPERATOR(Neg, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(PowScalarTensor, const aclScalar *self, const aclTensor *exponent,
	       const aclTensor *out);
ACLNN_OPERATOR(PowTensorTensor, const aclTensor *self, const aclTensor *other,
	       const aclTensor *out);
ACLNN_OPERATOR(Relu, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Sigmoid, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Sign, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Silu, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Sin, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Softplus, const aclTensor *self, const aclScalar *beta, const aclScalar *threshold,
	       const aclTensor *out);
ACLNN_OPERATOR(Sqrt, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Sub, const aclTensor *self, const aclTensor *other, const aclScalar *alpha,
	       const aclTensor *out);
ACLNN_OPERATOR(Subs, const aclTensor *self, const aclScalar *other, const aclScalar *alpha,
	       const aclTensor *out);
ACLNN_OPERATOR(SwiGlu, const aclTensor *x, int64_t dim, const aclTensor *out);
ACLNN_OPERATOR(Tanh, const aclTensor *self, const aclTensor *out);
ACLNN_OPERATOR(Threshold, const aclTensor *self, const aclScalar *threshold, const aclScalar *value,
	       const aclTensor *out);

/* Along axes */

ACLNN_OPERATOR(AddRmsNorm, const aclTensor *x1, const aclTensor *x2, const aclTensor *gamma,
	       double epsilon, const aclTensor *yOut, const aclTensor *rstdOut,
	       const aclTensor *xOut);
ACLNN_OPERATOR(ArgMax, const aclTensor *self, int64_t dim, bool keepDim, const aclTensor *out);
ACLNN_OPERATOR(Argsort, const aclTensor *self, int64_t dim, bool descending, const aclTensor *out);
ACLNN_OPERATOR(Cumsum, const aclTensor *self, int64_t dim, aclDataType dtype, const aclTensor *out);
ACLNN_OPERATOR(GroupNorm, const aclTensor *self, const aclTensor *gamma, const aclTensor *beta,
	       int64_t N, int64_t C, int64_t HxW, int64_t group, double eps, const aclTensor *out,
	       const aclTensor *meanOut, const aclTensor *rstdOut);
ACLNN_OPERATOR(LayerNorm, const aclTensor *input, const aclIntArray *normalizedShape,
	       const aclTensor *weight, const aclTensor *bias, double eps, const aclTensor *out,
	       const aclTensor *meanOut, const aclTensor *rstdOut);
ACLNN_OPERATOR(LogSoftmax, const aclTensor *self, int64_t dim, const aclTensor *out);
ACLNN_OPERATOR(Mean, const aclTensor *self, const aclIntArray *dims, bool keepDim,
	       aclDataType dtype, const aclTensor *out);
ACLNN_OPERATOR(Norm, const aclTensor *self, const aclScalar *p, const aclIntArray *dims,
	       bool keepDim, const aclTensor *out);
ACLNN_OPERATOR(ReduceSum, const aclTensor *self, const aclIntArray *dims, bool keepDim,
	       aclDataType dtype, const aclTensor *out);
ACLNN_OPERATOR(RmsNorm, const aclTensor *x, const aclTensor *gamma, double epsilon,
	       const aclTensor *yOut, const aclTensor *rstdOut);
ACLNN_OPERATOR(Softmax, const aclTensor *self, int64_t dim, const aclTensor *out);
ACLNN_OPERATOR(SoftmaxCrossEntropyWithLogits, const aclTensor *features, const aclTensor *labels,
	       const aclTensor *loss, const aclTensor *backprop);

/* Movement */

ACLNN_OPERATOR(Cat, const aclTensorList *tensors, int64_t dim, const aclTensor *out);
ACLNN_OPERATOR(ConstantPadNd, const aclTensor *self, const aclIntArray *pad, const aclScalar *value,
	       const aclTensor *out);
ACLNN_OPERATOR(Embedding, const aclTensor *weight, const aclTensor *indices, const aclTensor *out);
ACLNN_OPERATOR(GatherV2, const aclTensor *self, int64_t dim, const aclTensor *index,
	       const aclTensor *out);
ACLNN_OPERATOR(IndexSelect, const aclTensor *self, int64_t dim, const aclTensor *index,
	       const aclTensor *out);
ACLNN_OPERATOR(InplaceIndexCopy, const aclTensor *self, int64_t dim, const aclTensor *index,
	       const aclTensor *source);
ACLNN_OPERATOR(InplaceIndexFillTensor, const aclTensor *self, int64_t dim, const aclIntArray *index,
	       const aclScalar *value);
ACLNN_OPERATOR(InplaceTril, const aclTensor *self, int64_t diagonal);
ACLNN_OPERATOR(InplaceTriu, const aclTensor *self, int64_t diagonal);
ACLNN_OPERATOR(Permute, const aclTensor *self, const aclIntArray *dims, const aclTensor *out);
ACLNN_OPERATOR(ReflectionPad1d, const aclTensor *self, const aclIntArray *padding,
	       const aclTensor *out);
ACLNN_OPERATOR(Repeat, const aclTensor *self, const aclIntArray *repeats, const aclTensor *out);
ACLNN_OPERATOR(RepeatInterleaveIntWithDim, const aclTensor *self, int64_t repeats, int64_t dim,
	       int64_t outputSize, const aclTensor *out);
ACLNN_OPERATOR(Roll, const aclTensor *x, const aclIntArray *shifts, const aclIntArray *dims,
	       const aclTensor *out);
ACLNN_OPERATOR(Slice, const aclTensor *self, int64_t dim, int64_t start, int64_t end, int64_t step,
	       const aclTensor *out);
ACLNN_OPERATOR(Tril, const aclTensor *self, int64_t diagonal, const aclTensor *out);
ACLNN_OPERATOR(Triu, const aclTensor *self, int64_t diagonal, const aclTensor *out);

/* Images */

ACLNN_OPERATOR(AvgPool2d, const aclTensor *self, const aclIntArray *kernelSize,
	       const aclIntArray *strides, const aclIntArray *paddings, bool ceilMode,
	       bool countIncludePad, int64_t divisorOverride, int8_t cubeMathType,
	       const aclTensor *out);
ACLNN_OPERATOR(Convolution, const aclTensor *input, const aclTensor *weight, const aclTensor *bias,
	       const aclIntArray *stride, const aclIntArray *padding, const aclIntArray *dilation,
	       bool transposed, const aclIntArray *outputPadding, int64_t groups,
	       const aclTensor *output, int8_t cubeMathType);
ACLNN_OPERATOR(Im2col, const aclTensor *self, const aclIntArray *kernelSize,
	       const aclIntArray *dilation, const aclIntArray *padding, const aclIntArray *stride,
	       const aclTensor *out);
ACLNN_OPERATOR(MaxPool, const aclTensor *self, const aclIntArray *kernelShape,
	       const aclIntArray *strides, int64_t autoPad, const aclIntArray *pads,
	       const aclIntArray *dilations, int64_t ceilMode, const aclTensor *out);
ACLNN_OPERATOR(UpsampleNearest2d, const aclTensor *self, const aclIntArray *outputSize,
	       const aclTensor *out);

/* Products */

ACLNN_OPERATOR(BatchMatMul, const aclTensor *self, const aclTensor *other, const aclTensor *out,
	       int8_t cubeMathType);
ACLNN_OPERATOR(Matmul, const aclTensor *self, const aclTensor *other, const aclTensor *out,
	       int8_t cubeMathType);
ACLNN_OPERATOR(Mm, const aclTensor *self, const aclTensor *other, const aclTensor *out,
	       int8_t cubeMathType);
ACLNN_OPERATOR(Mv, const aclTensor *self, const aclTensor *other, const aclTensor *out,
	       int8_t cubeMathType);
ACLNN_OPERATOR(TransMatmulWeight, const aclTensor *weight);
ACLNN_OPERATOR(TriangularSolve, const aclTensor *self, const aclTensor *A, bool upper,
	       bool transpose, bool unitriangular, const aclTensor *xOut, const aclTensor *mOut);
ACLNN_OPERATOR(WeightQuantBatchMatmulV2, const aclTensor *x, const aclTensor *weight,
	       const aclTensor *antiquantScale, const aclTensor *antiquantOffset,
	       const aclTensor *quantScale, const aclTensor *quantOffset, const aclTensor *bias,
	       int antiquantGroupSize, const aclTensor *y);

/* Transformers */

ACLNN_OPERATOR(FusedInferAttentionScoreV2, const aclTensor *query, const aclTensorList *key,
	       const aclTensorList *value, const aclTensor *pseShift, const aclTensor *attenMask,
	       const aclIntArray *actualSeqLengths, const aclIntArray *actualSeqLengthsKv,
	       const aclTensor *deqScale1, const aclTensor *quantScale1, const aclTensor *deqScale2,
	       const aclTensor *quantScale2, const aclTensor *quantOffset2,
	       const aclTensor *antiquantScale, const aclTensor *antiquantOffset,
	       const aclTensor *blockTable, const aclTensor *queryPaddingSize,
	       const aclTensor *kvPaddingSize, const aclTensor *keyAntiquantScale,
	       const aclTensor *keyAntiquantOffset, const aclTensor *valueAntiquantScale,
	       const aclTensor *valueAntiquantOffset, const aclTensor *keySharedPrefix,
	       const aclTensor *valueSharedPrefix, const aclIntArray *actualSharedPrefixLen,
	       int64_t numHeads, double scaleValue, int64_t preTokens, int64_t nextTokens,
	       const char *inputLayout, int64_t numKeyValueHeads, int64_t sparseMode,
	       int64_t innerPrecise, int64_t blockSize, int64_t antiquantMode, bool softmaxLseFlag,
	       int64_t keyAntiquantMode, int64_t valueAntiquantMode, const aclTensor *attentionOut,
	       const aclTensor *softmaxLse);
ACLNN_OPERATOR(RotaryPositionEmbedding, const aclTensor *x, const aclTensor *cos,
	       const aclTensor *sin, int64_t mode, const aclTensor *out);

#undef ACLNN_OPERATOR

/* The elements that weights take after aclnnTransMatmulWeight(). */
aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray *tensorShape, aclDataType dataType,
					     uint64_t *weightTensorSize);

#ifdef __cplusplus
}
#endif

#endif
