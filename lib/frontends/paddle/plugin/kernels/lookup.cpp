// SPDX-License-Identifier: MIT
/* Embeddings and the like. An index out of range fails the stream, as on a card. */
#include "kernel.h"

namespace vaccel_paddle {
namespace {

View indices(const Tensor &index)
{
	require(index.numel() &&
		(index.dtype() == DataType::INT32 || index.dtype() == DataType::INT64));
	return index;
}

void embedding(Call &call, const Tensor &ids, const Tensor &table, int64_t padding, Tensor *out)
{
	require(table.numel());
	call.build(vaccel_build_embedding, call.output(out), table, indices(ids), padding);
}

void embedding_grad(Call &call, const Tensor &ids, const Tensor &, const Tensor &dout,
		    int64_t padding, Tensor *dweight)
{
	call.build(vaccel_build_embedding_backward, call.output(dweight), dout, ids, padding);
}

/* Only from a vector, which is how cross entropy finds the weights of its labels. */
void gather_nd(Call &call, const Tensor &x, const Tensor &index, Tensor *out)
{
	require(x.dims().size() == 1 && x.numel() && out->numel() == index.numel());
	call.launch(Operation(VACCEL_OP_GATHER), { call.output(out).reshape({ index.numel() }), x,
						   indices(index).reshape({ index.numel() }) });
}

void one_hot(Call &call, const Tensor &labels, const Scalar &classes, Tensor *out)
{
	View index = indices(labels).reshape({ labels.numel(), 1 });
	Operation scatter(VACCEL_OP_SCATTER);

	require(!classes.FromTensor() && out->numel() > 0);

	View rows = call.output(out).reshape({ labels.numel(), classes.to<int64_t>() });

	scatter.flags = VACCEL_INDEX_F_NO_WRAP;
	scatter.along.axis = 1;
	call.cast(rows, number(0, out->dtype()));
	call.launch(scatter, { rows, number(1, out->dtype()), index });
}

} // namespace

void add_lookup_kernels()
{
	KERNEL(embedding, floats, embedding);
	KERNEL(embedding_grad, floats, embedding_grad);
	KERNEL(gather_nd, floats, gather_nd);
	KERNEL(one_hot, all, one_hot);
}

} // namespace vaccel_paddle
