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
#include <torch/csrc/autograd/autograd.h>

#include "../fallback.h"
#include "../kernel.h"
#include "../usage.h"

namespace c10::vaccel {
namespace {

constexpr int64_t MAX_HEAD_SIZE = 4096;

/* The fused operator has no forward-mode derivative, and subclasses do not know it. */
bool is_ordinary(const Tensor &tensor)
{
	return !at::isTensorSubclassLike(tensor) && !tensor._fw_grad(0).defined();
}

bool is_plain_float(const Tensor &tensor)
{
	return !tensor.is_nested() && is_ordinary(tensor) && !tensor.is_neg() &&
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
	       (is_ordinary(mask) && mask.device() == q.device() &&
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

vaccel_attention attention_of(const Tensor &q, const Tensor &mask, const IValue &dropout,
			      const IValue &causal, const IValue &scale)
{
	TORCH_CHECK(!dropout.toDouble() && q.dim() == 4,
		    "vaccel's fused attention takes tensors of rank 4, and no dropout");
	return {
		.size = sizeof(vaccel_attention),
		.flags = causal.toBool() ? VACCEL_ATTENTION_F_CAUSAL : 0,
		.scale = scale.toOptional<double>().value_or(1 / std::sqrt(q.size(3))),
		.mask = view_of(mask),
	};
}

/* These two have more results than a Call, and no CPU kernel to fall back on. */
template <void (*compute)(const Stack &arguments, Stack &results)>
void always_on_device(const OperatorHandle &op, Stack *stack)
{
	static Usage &usage = Usage::of(op.operator_name());
	const Running running(usage);
	const Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
	const VaccelGuard guard(common_device(op.schema(), arguments));

	compute(arguments, *stack);
	usage.on_device.fetch_add(1, std::memory_order_relaxed);
}

void fused_attention(const Stack &arguments, Stack &results)
{
	const Tensor &q = arguments[0].toTensor(), y = at::empty_like(q);
	const vaccel_attention attention = attention_of(q, Unbox<Tensor>::from(arguments[3]),
							arguments[4], arguments[5], arguments[7]);
	/* The other results are what a card's kernel saves for its gradient. Ours needs none. */
	const auto nothing = [] { return allocate({ 0 }, kFloat); };

	build(vaccel_build_attention, y, q, arguments[1].toTensor(), arguments[2].toTensor(),
	      &attention);
	torch::jit::push(results, y, nothing(), nothing(), nothing(), 0, 0, nothing(), nothing(),
			 nothing());
}

/* The arguments of the gradient's operator. Queries, keys, values and mask are 1 to 4. */
enum GradientArgument : size_t {
	GRAD_OUTPUT = 0,
	GRAD_WANTED = 5,
	GRAD_DROPOUT = 12,
	GRAD_CAUSAL = 13,
	GRAD_SCALE = 16,
};

void fused_gradient(const Stack &arguments, Stack &results)
{
	const auto wanted = arguments[GRAD_WANTED].to<std::array<bool, 4>>();
	std::array<Tensor, 4> x, dx;

	for (size_t i = 0; i < x.size(); i++) {
		x[i] = Unbox<Tensor>::from(arguments[1 + i]);
		if (wanted[i] && x[i].defined())
			dx[i] = at::empty_like(x[i]);
	}

	const vaccel_attention attention = attention_of(
		x[0], x[3], arguments[GRAD_DROPOUT], arguments[GRAD_CAUSAL], arguments[GRAD_SCALE]);

	build(vaccel_build_attention_backward, dx[0], dx[1], dx[2], dx[3],
	      arguments[GRAD_OUTPUT].toTensor(), x[0], x[1], x[2], &attention);
	results.insert(results.end(), dx.begin(), dx.end());
}

/* A gradient that is to be differentiated in turn is taken of PyTorch's generic attention. */
void differentiable_gradient(const OperatorHandle &op, DispatchKeySet keys, Stack *stack)
{
	const size_t count = op.schema().arguments().size();

	/* Autograd passes an undefined gradient for zeros, and takes the same back. */
	if (!Unbox<Tensor>::from(torch::jit::peek(*stack, GRAD_OUTPUT, count)).defined()) {
		torch::jit::drop(*stack, count);
		return stack->resize(stack->size() + op.schema().returns().size(), Tensor());
	}
	if (!GradMode::is_enabled()) {
		const at::AutoDispatchBelowADInplaceOrView no_autograd;

		return op.redispatchBoxed(keys & after_autograd_keyset, stack);
	}

	const Stack arguments = torch::jit::pop(*stack, count);
	std::array<Tensor, 4> x;
	std::vector<Tensor> inputs;

	/* An alias of each keeps their gradients apart, should one tensor be given twice. */
	for (size_t i = 0; i < x.size(); i++) {
		x[i] = Unbox<Tensor>::from(arguments[1 + i]);
		if (x[i].defined() && x[i].requires_grad())
			inputs.push_back(x[i] = x[i].alias());
	}

	const Tensor y = std::get<0>(at::_scaled_dot_product_attention_math(
		x[0], x[1], x[2], x[3].defined() ? std::optional(x[3]) : std::nullopt, 0,
		arguments[GRAD_CAUSAL].toBool(), {}, arguments[GRAD_SCALE].toOptional<double>(),
		true));
	const std::vector<Tensor> gradients = torch::autograd::grad(
		{ y }, inputs, { arguments[GRAD_OUTPUT].toTensor() }, true, true);
	auto next = gradients.begin();

	for (const Tensor &each : x)
		stack->emplace_back(each.defined() && each.requires_grad() ? *next++ : Tensor());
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
constexpr char FUSED_GRADIENT[] = "_scaled_dot_product_fused_attention_overrideable_backward";

void register_differentiable_gradient(torch::Library &library)
{
	library.impl(FUSED_GRADIENT,
		     torch::CppFunction::makeFromBoxedFunction<differentiable_gradient>());
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
	at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
	library.impl("_fused_sdp_choice", TORCH_FN(choose_attention));
	library.impl(
		FUSED_ATTENTION,
		torch::CppFunction::makeFromBoxedFunction<always_on_device<fused_attention>>());
	library.impl(FUSED_GRADIENT,
		     torch::CppFunction::makeFromBoxedFunction<always_on_device<fused_gradient>>());
	for (const char *name :
	     { "_native_multi_head_attention", "_transformer_encoder_layer_fwd" })
		library.impl(name, torch::CppFunction::makeFromBoxedFunction<
					   borrow_kernel<DispatchKey::CPU>>());
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library)
{
	register_differentiable_gradient(library);
}

/* For CUDA mode. PyTorch never gives this operator to a real card. */
TORCH_LIBRARY_IMPL(aten, AutogradCUDA, library)
{
	register_differentiable_gradient(library);
}

} // namespace c10::vaccel
