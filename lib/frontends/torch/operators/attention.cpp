// SPDX-License-Identifier: MIT
/*
 * Attention, and the fast path of MultiheadAttention and TransformerEncoderLayer.
 *
 * PyTorch's generic attention adds a causal mask to the scores, so a NaN in a hidden key spoils
 * every query. Its fused kernels never look at those scores. We take the calls that the CPU's
 * fused kernel takes, and leave the rest to the generic code.
 */
#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/native/transformers/attention.h>

#include "../fallback.h"
#include "../kernel.h"
#include "../usage.h"

namespace c10::vaccel {
namespace {

constexpr int64_t MAX_HEAD_SIZE = 4096;

bool is_plain_float(const Tensor &tensor)
{
	return !tensor.is_nested() && !at::isTensorSubclassLike(tensor) && !tensor.is_neg() &&
	       tensor.is_floating_point() && element_type(tensor.scalar_type());
}

/* Tensors are batch, heads, positions, features. */
bool can_fuse(const Tensor &q, const Tensor &k, const Tensor &v, const Tensor &mask, bool grouped)
{
	for (const Tensor &each : { q, k, v })
		if (!is_plain_float(each) || each.dim() != 4 || !each.numel() ||
		    each.size(0) != q.size(0) || each.size(3) != q.size(3))
			return false;
	if (k.sizes() != v.sizes() || q.size(3) > MAX_HEAD_SIZE ||
	    (grouped ? q.size(1) % k.size(1) : q.size(1) != k.size(1)))
		return false;
	return !mask.defined() ||
	       (!at::isTensorSubclassLike(mask) && mask.device() == q.device() &&
		at::is_expandable_to(mask.sizes(), { q.size(0), q.size(1), q.size(2), k.size(2) }));
}

int64_t choose_attention(const Tensor &q, const Tensor &k, const Tensor &v,
			 const std::optional<Tensor> &mask, double dropout, bool,
			 std::optional<double>, bool grouped)
{
	const at::Context &context = at::globalContext();
	const bool wanted = context.userEnabledFlashSDP() || !context.userEnabledMathSDP();

	return int64_t(wanted && !dropout && can_fuse(q, k, v, mask.value_or(Tensor()), grouped) ?
			       at::SDPBackend::overrideable :
			       at::SDPBackend::math);
}

/* A call of the fused operator. Its tensors get an axis for the heads that share their keys. */
struct Attention {
	Attention(const OperatorHandle &op, Stack &stack)
	{
		const Stack arguments = torch::jit::pop(stack, op.schema().arguments().size());
		const Tensor &query = arguments[0].toTensor(), &key = arguments[1].toTensor();

		mask = Unbox<Tensor>::from(arguments[3]);
		TORCH_CHECK(!arguments[4].toDouble() && query.dim() == 4 && key.dim() == 4,
			    "vaccel's fused attention takes tensors of rank 4, and no dropout");
		groups = { key.size(1), query.size(1) / key.size(1) };
		y = at::empty_like(query);
		q = grouped(query);
		k = key.unsqueeze(2);
		v = arguments[2].toTensor().unsqueeze(2);
		if (mask.defined())
			mask = grouped(
				mask.expand({ y.size(0), y.size(1), y.size(2), key.size(2) }));
		causal = arguments[5].toBool();
		scale = arguments[7].toOptional<double>().value_or(1 / std::sqrt(query.size(3)));
	}

	Tensor grouped(const Tensor &tensor) const
	{
		return tensor.unflatten(1, groups);
	}

	/* The results after the first serve only a fused gradient. */
	void give_result(const OperatorHandle &op, Stack &stack) const
	{
		stack.emplace_back(y);
		for (const Argument &result : ArrayRef(op.schema().returns()).slice(1))
			stack.push_back(result.type()->kind() == TypeKind::TensorType ?
						IValue(Tensor()) :
						IValue(0));
	}

	Tensor y, q, k, v, mask;
	DimVector groups;
	bool causal;
	double scale;
};

void fused_attention(const OperatorHandle &op, Stack *stack)
{
	static Usage &usage = Usage::of(op.operator_name());
	const Running running(usage);
	const VaccelGuard guard(common_device(
		op.schema(), torch::jit::last(*stack, op.schema().arguments().size())));
	const Attention call(op, *stack);
	Operation attention(VACCEL_OP_ATTENTION);

	attention.flags = call.causal ? VACCEL_ATTENTION_F_CAUSAL : 0;
	attention.attention.scale = vaccel_real(call.scale);
	attention.launch({ call.grouped(call.y), call.q, call.k, call.v, call.mask });
	usage.on_device.fetch_add(1, std::memory_order_relaxed);
	call.give_result(op, *stack);
}

/* Where a gradient is wanted, this is made of operators that autograd follows to any order. */
void differentiable_attention(const OperatorHandle &op, DispatchKeySet keys, Stack *stack)
{
	bool differentiated = false;

	for (const IValue &argument : torch::jit::last(*stack, op.schema().arguments().size()))
		for_each_tensor(argument, [&](const Tensor &tensor) {
			differentiated |= (GradMode::is_enabled() && tensor.requires_grad()) ||
					  tensor._fw_grad(0).defined();
		});
	if (!differentiated) {
		const at::AutoDispatchBelowADInplaceOrView no_autograd;

		return op.redispatchBoxed(keys & after_autograd_keyset, stack);
	}

	const Attention call(op, *stack);
	Tensor scores = at::matmul(widen(call.q) * call.scale, widen(call.k).mT());

	if (call.mask.defined())
		scores = scores + call.mask;
	if (call.causal)
		scores = scores.masked_fill(
			at::ones(scores.sizes().slice(3), scores.options().dtype(kBool)).triu_(1),
			-INFINITY);
	call.y.copy_(at::matmul(at::_safe_softmax(scores, -1), widen(call.v)).flatten(1, 2));
	call.give_result(op, *stack);
}

/* From batch, positions, 3 * features to scaled queries, keys and values, head by head. */
void split_heads(Call &call, const Tensor &projected, const Tensor &bias, int64_t heads)
{
	require(projected.dim() == 3 && projected.numel() && heads > 0 &&
		projected.size(2) % (3 * heads) == 0 && bias.sizes() == projected.sizes().slice(2));

	const Tensor parts =
		(widen(projected) + bias).unflatten(2, { 3, heads, -1 }).permute({ 2, 0, 3, 1, 4 });

	for (size_t i = 0; i < 3; i++)
		unary(call.shape_result(i, parts.sizes().slice(1), call.type), VACCEL_UNARY_AFFINE,
		      parts[i], i ? 1 : 1 / std::sqrt(parts.size(4)));
}

/* Over scores of rank 4, a mask of rank 2 is queries by keys if @kind is 0, or batch by keys. */
void masked_softmax(Call &call, const Tensor &x, const Tensor &mask, std::optional<int64_t> dim,
		    std::optional<int64_t> kind)
{
	require(mask.scalar_type() == kBool && x.dim() && kind >= 0 && kind <= 2);

	const bool matrix = mask.dim() == 2 && x.dim() == 4 && kind != 2;
	const Tensor hidden = matrix && kind == 1 ? mask.unsqueeze(1).unsqueeze(1) : mask;

	require(matrix ? mask.size(0) == x.size(kind == 1 ? 0 : 2) && mask.size(1) == x.size(3) :
			 mask.sizes() == x.sizes());
	call.set_result(0, x.masked_fill(hidden, -INFINITY).softmax(dim.value_or(-1)));
}

const Kernels attention_kernels = {
	{ "_transform_bias_rescale_qkv", FLOATS, nullptr, run<split_heads> },
	{ "_masked_softmax", FLOATS, nullptr, run<masked_softmax> },
};

constexpr char FUSED_ATTENTION[] = "_scaled_dot_product_fused_attention_overrideable";

void register_differentiable_attention(torch::Library &library)
{
	library.impl(FUSED_ATTENTION,
		     torch::CppFunction::makeFromBoxedFunction<differentiable_attention>());
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
	at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
	library.impl("_fused_sdp_choice", TORCH_FN(choose_attention));
	library.impl(FUSED_ATTENTION, torch::CppFunction::makeFromBoxedFunction<fused_attention>());
	for (const char *name :
	     { "_native_multi_head_attention", "_transformer_encoder_layer_fwd" })
		library.impl(name, torch::CppFunction::makeFromBoxedFunction<
					   borrow_kernel<DispatchKey::CPU>>());
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library)
{
	register_differentiable_attention(library);
}

/* For CUDA mode. PyTorch never gives this operator to a real card. */
TORCH_LIBRARY_IMPL(aten, AutogradCUDA, library)
{
	register_differentiable_attention(library);
}

} // namespace c10::vaccel
