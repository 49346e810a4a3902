// SPDX-License-Identifier: MIT
/*
 * Fused attention, which Paddle calls flash_attn and has no CPU kernel for. Its tensors are batch,
 * positions, heads, features.
 */
#include <random>

#include <paddle/phi/core/generator.h>

#include "kernel.h"

namespace vaccel_paddle {
namespace {

View by_heads(const View &view)
{
	return view.type ? view.transpose(1, 2) : view;
}

/* A small tensor that stays on the host, as a card's kernel leaves its seed. */
int64_t *host_values(Call &call, Tensor *tensor, int64_t count)
{
	return call.context.HostAlloc<int64_t>(&tensor->Resize({ count }));
}

/* The factor of each probability. The gradient draws the same ones again, from the same seed. */
View dropout_factors(Call &call, const Shape &shape, float rate, const Tensor &seed_offset)
{
	/* Each replay would drop the same ones. */
	check(vaccel_capture_forbid(handle(call.context.stream()), "flash_attn with dropout"));

	int64_t word = *seed_offset.data<int64_t>();
	std::seed_seq seed{ word, word >> 32 };
	std::mt19937 engine(seed);
	std::bernoulli_distribution is_dropped(rate);
	View factors = call.temporary(shape, DataType::FLOAT32);
	std::vector<float> values(vaccel_tensor_elements(&factors));

	for (float &value : values)
		value = is_dropped(engine) ? 0 : 1 / (1 - rate);
	check(vaccel_copy_async(handle(call.context.stream()),
				reinterpret_cast<void *>(factors.addr), values.data(),
				values.size() * sizeof(float)));
	return factors;
}

vaccel_attention attention_of(Call &call, const Tensor &q, const Tensor &k,
			      const OptionalTensor &mask, float dropout, bool causal,
			      const Tensor &seed_offset)
{
	Shape queries = shape_of(q), keys = shape_of(k);
	vaccel_attention attention = {};

	require(queries.size() == 4 && keys.size() == 4 && dropout >= 0 && dropout <= 1);
	attention.size = sizeof(attention);
	attention.flags = causal ? VACCEL_ATTENTION_F_CAUSAL : 0;
	attention.scale = 1 / std::sqrt(queries[3]);
	/* As in FlashAttention 2, it is the last query that sees every key. */
	attention.causal_offset = causal ? keys[1] - queries[1] : 0;
	attention.mask = View(mask);
	if (dropout && seed_offset.data<int64_t>()[1])
		attention.dropout = dropout_factors(call,
						    { queries[0], queries[2], queries[1], keys[1] },
						    dropout, seed_offset);
	return attention;
}

/* The seed's second word says whether dropout was on: the gradient is not told of is_test. */
void flash_attn(Call &call, const Tensor &q, const Tensor &k, const Tensor &v,
		const OptionalTensor &fixed_seed_offset, const OptionalTensor &mask, float dropout,
		bool causal, bool return_softmax, bool is_test, const std::string &rng_name,
		Tensor *out, Tensor *softmax, Tensor *logsumexp, Tensor *seed_offset)
{
	if (return_softmax || fixed_seed_offset)
		PADDLE_THROW(common::errors::Unimplemented(
			"vaccel's flash_attn takes neither return_softmax nor fixed_seed_offset."));

	int64_t *seed = host_values(call, seed_offset, 2);

	seed[0] = 0;
	seed[1] = dropout && !is_test;
	if (seed[1]) {
		phi::Generator *generator = rng_name.empty() ?
						    call.context.GetGenerator() :
						    phi::GetRandomSeedGenerator(rng_name).get();

		seed[0] = (*generator->GetCPUEngine())();
	}

	vaccel_attention attention = attention_of(call, q, k, mask, dropout, causal, *seed_offset);

	/* What a card's kernel saves for its gradient. Ours needs none of it. */
	for (Tensor *unused : { softmax, logsumexp })
		if (unused)
			call.context.Alloc<float>(&unused->Resize({ 0 }));
	call.build(vaccel_build_attention, by_heads(call.output(out)), by_heads(q), by_heads(k),
		   by_heads(v), &attention);
}

void flash_attn_grad(Call &call, const Tensor &q, const Tensor &k, const Tensor &v, const Tensor &,
		     const Tensor &, const Tensor &seed_offset, const OptionalTensor &mask,
		     const Tensor &dout, float dropout, bool causal, Tensor *dq, Tensor *dk,
		     Tensor *dv)
{
	vaccel_attention attention = attention_of(call, q, k, mask, dropout, causal, seed_offset);

	call.build(vaccel_build_attention_backward, by_heads(call.output(dq)),
		   by_heads(call.output(dk)), by_heads(call.output(dv)), View(), by_heads(dout),
		   by_heads(q), by_heads(k), by_heads(v), &attention);
}

} // namespace

void add_attention_kernels()
{
	DEVICE_ONLY_KERNEL(flash_attn, [](phi::KernelArgsDef &parameters) {
		parameters.input_defs()[3].backend = phi::Backend::ALL_BACKEND;
		parameters.output_defs()[2].dtype = DataType::FLOAT32;
		parameters.output_defs()[3]
			.SetBackend(phi::Backend::CPU)
			.SetDataType(DataType::INT64);
	});
	DEVICE_ONLY_KERNEL(flash_attn_grad, [](phi::KernelArgsDef &parameters) {
		parameters.input_defs()[4].dtype = DataType::FLOAT32;
		parameters.input_defs()[5].backend = phi::Backend::ALL_BACKEND;
		parameters.input_defs()[5].dtype = DataType::INT64;
	});
}

} // namespace vaccel_paddle
