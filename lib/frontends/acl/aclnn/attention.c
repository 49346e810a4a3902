// SPDX-License-Identifier: MIT
/* Attention, and rotary position embedding. */
#include <math.h>
#include <string.h>

#include "executor.h"

static void rotate(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		   struct vaccel_tensor cos, struct vaccel_tensor sin, int64_t mode)
{
	if (mode != 0 && mode != 1)
		refuse(e, "vaccel takes only the modes 0, for halves, and 1, for neighbours");
	vaccel_build_rotary(e->builder, &y, &x, &cos, &sin, mode);
}

OPERATOR(RotaryPositionEmbedding, rotate(e, TENSOR(out), TENSOR(x), TENSOR(cos), TENSOR(sin), mode),
	 const aclTensor *x, const aclTensor *cos, const aclTensor *sin, int64_t mode,
	 const aclTensor *out)

/**
 * struct attention - one call
 * @layout: names the axes: B for samples, N for heads, S for positions, D for features, and H for
 *	the heads' features side by side.
 * @heads: of the queries.
 * @key_heads: of the keys and values.
 * @before: with a mask, how many earlier keys a query may see.
 * @after: and how many later ones.
 * @scale: of the scores.
 * @shift: optional; added to the scaled scores.
 * @hidden: optional; true where a query may not see a key.
 */
struct attention {
	const char *layout;
	int64_t heads, key_heads;
	int64_t before, after;
	double scale;
	struct vaccel_tensor shift, hidden;
};

/* As BNSD, which is the builder's order. */
static struct vaccel_tensor by_heads(struct executor *e, struct vaccel_tensor x, const char *layout,
				     int64_t heads)
{
	if (x.rank != strlen(layout) || heads < 1)
		refuse(e, "a tensor of rank %u, or the number of heads, does not fit %s", x.rank,
		       layout);
	if (!strcmp(layout, "BSH"))
		attempt(e, vaccel_tensor_reshape(&x, 4,
						 (int64_t[]){ x.dims[0], x.dims[1], heads,
							      x.dims[2] / heads }));
	if (layout[1] == 'S')
		attempt(e, vaccel_tensor_transpose(&x, 1, 2));
	if (x.dims[1] != heads)
		refuse(e, "numHeads or numKeyValueHeads is not that of its tensor");
	return x;
}

static struct vaccel_tensor only_tensor(struct executor *e, const struct tensor_list *list,
					const char *role)
{
	if (list->count != 1)
		refuse(e, "vaccel takes one tensor in the list %s", role);
	return failed(e) ? (struct vaccel_tensor){ 0 } : read_tensor(e, list->tensors[0], role);
}

/* A shift or a mask may cover more positions than there are. One of rank 3 lacks the heads. */
static struct vaccel_tensor over_scores(struct executor *e, struct vaccel_tensor x, int64_t queries,
					int64_t keys)
{
	if (x.rank == 3)
		attempt(e, vaccel_tensor_reshape(
				   &x, 4, (int64_t[]){ x.dims[0], 1, x.dims[1], x.dims[2] }));
	if (x.rank >= 2 && x.dims[x.rank - 2] != 1)
		x = slice(e, x, x.rank - 2, 0, queries);
	return slice(e, x, x.rank - 1, 0, keys);
}

static struct vaccel_tensor mask_of(struct executor *e, const struct attention *call,
				    int64_t queries, int64_t keys)
{
	struct vaccel_tensor shift = call->shift.type ? over_scores(e, call->shift, queries, keys) :
							call->shift;
	struct vaccel_tensor hidden = call->hidden;

	if (!hidden.type)
		return shift;
	if (call->before < queries - 1 || call->after < keys - 1)
		refuse(e,
		       "vaccel does not offer preTokens or nextTokens that hide more than attenMask");
	/* One query's mask of rank 2 has a row for each sample. */
	if (hidden.rank == 2 && queries == 1)
		attempt(e, vaccel_tensor_reshape(&hidden, 3,
						 (int64_t[]){ hidden.dims[0], 1, hidden.dims[1] }));
	return emit_select(e->builder, vaccel_temporary(VACCEL_TYPE_F32),
			   over_scores(e, hidden, queries, keys),
			   vaccel_scalar_real(VACCEL_TYPE_F32, -INFINITY),
			   shift.type ? shift : vaccel_scalar_real(VACCEL_TYPE_F32, 0));
}

static void attend(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor q,
		   const aclTensorList *key, const aclTensorList *value,
		   const struct attention *call)
{
	struct vaccel_attention options = { .size = sizeof(options), .scale = call->scale };
	const char *layout = call->layout ?: "BSH";
	struct vaccel_tensor k, v;

	if (strcmp(layout, "BSH") != 0 && strcmp(layout, "BSND") != 0 &&
	    strcmp(layout, "BNSD") != 0) {
		refuse(e, "vaccel takes the layouts BSH, BSND and BNSD, not %s", layout);
		return;
	}
	q = by_heads(e, q, layout, call->heads);
	y = by_heads(e, y, layout, call->heads);
	k = by_heads(e, only_tensor(e, LIST(key), "key"), layout, call->key_heads);
	v = by_heads(e, only_tensor(e, LIST(value), "value"), layout, call->key_heads);
	options.mask = mask_of(e, call, q.dims[2], k.dims[2]);
	vaccel_build_attention(e->builder, &y, &q, &k, &v, &options);
}

/* The rest of its parameters are hints, or apply only to those that are refused. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

OPERATOR(FusedInferAttentionScoreV2,
	 (NOT_OFFERED(actualSeqLengths, actualSeqLengthsKv, blockTable, queryPaddingSize,
		      kvPaddingSize),
	  NOT_OFFERED(deqScale1, quantScale1, deqScale2, quantScale2, quantOffset2, antiquantScale,
		      antiquantOffset),
	  NOT_OFFERED(keyAntiquantScale, keyAntiquantOffset, valueAntiquantScale,
		      valueAntiquantOffset),
	  NOT_OFFERED(keySharedPrefix, valueSharedPrefix), ONLY_ZERO(sparseMode),
	  ONLY_ZERO(softmaxLseFlag),
	  attend(e, TENSOR(attentionOut), TENSOR(query), key, value,
		 &(struct attention){ inputLayout, numHeads, numKeyValueHeads ?: numHeads,
				      preTokens, nextTokens, scaleValue, OPTIONAL(pseShift),
				      OPTIONAL(attenMask) })),
	 const aclTensor *query, const aclTensorList *key, const aclTensorList *value,
	 const aclTensor *pseShift, const aclTensor *attenMask, const aclIntArray *actualSeqLengths,
	 const aclIntArray *actualSeqLengthsKv, const aclTensor *deqScale1,
	 const aclTensor *quantScale1, const aclTensor *deqScale2, const aclTensor *quantScale2,
	 const aclTensor *quantOffset2, const aclTensor *antiquantScale,
	 const aclTensor *antiquantOffset, const aclTensor *blockTable,
	 const aclTensor *queryPaddingSize, const aclTensor *kvPaddingSize,
	 const aclTensor *keyAntiquantScale, const aclTensor *keyAntiquantOffset,
	 const aclTensor *valueAntiquantScale, const aclTensor *valueAntiquantOffset,
	 const aclTensor *keySharedPrefix, const aclTensor *valueSharedPrefix,
	 const aclIntArray *actualSharedPrefixLen, int64_t numHeads, double scaleValue,
	 int64_t preTokens, int64_t nextTokens, const char *inputLayout, int64_t numKeyValueHeads,
	 int64_t sparseMode, int64_t innerPrecise, int64_t blockSize, int64_t antiquantMode,
	 bool softmaxLseFlag, int64_t keyAntiquantMode, int64_t valueAntiquantMode,
	 const aclTensor *attentionOut, const aclTensor *softmaxLse)
