// SPDX-License-Identifier: MIT
/*
 * torch.autocast("vaccel"). PyTorch's operators follow CUDA's lists. Another library's operator
 * follows the rule that the library has for CUDA, or else for the CPU.
 */
#include <span>

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>

#include "fallback.h"

namespace c10::vaccel {
namespace {

enum class Cast {
	lower,
	to_float,
	accumulate_in_float,
	to_widest
};

template <Cast policy> void autocast(const OperatorHandle &op, Stack *stack)
{
	const c10::impl::ExcludeDispatchKeyGuard guard(DispatchKey::AutocastPrivateUse1);
	const std::span arguments = std::span(*stack).last(op.schema().arguments().size());
	ScalarType type = policy == Cast::to_float ? kFloat :
						     at::autocast::get_autocast_dtype(kVaccel);

	if (policy == Cast::accumulate_in_float) {
		IValue &dtype = arguments[op.schema().argumentIndexWithName("dtype").value()];

		if (dtype.isNone() && at::autocast::is_eligible(arguments[0].toTensor(), kVaccel))
			dtype = kFloat;
		return op.callBoxed(stack);
	}
	if (policy == Cast::to_widest)
		for (const IValue &argument : arguments)
			for_each_tensor(argument, [&](const Tensor &tensor) {
				type = at::autocast::prioritize(type, tensor, kVaccel);
			});
	for (IValue &argument : arguments)
		argument = map_tensors(argument, [&](const Tensor &tensor) {
			return at::autocast::cached_cast(type, tensor, kVaccel);
		});
	op.callBoxed(stack);
}

template <Cast policy>
void cast_for(torch::Library &library, std::initializer_list<const char *> names)
{
	for (const char *name : names)
		library.impl(name, torch::CppFunction::makeFromBoxedFunction<autocast<policy>>());
}

/*
 * A library's rule casts only tensors of the device that it was written for, so it is given
 * stand-ins that claim to be there. A stand-in has no data. Its one dispatch key, which comes
 * before autocast's and autograd's, hands every operator to the real tensor.
 */
struct StandIn final : TensorImpl {
	static constexpr DispatchKey key = DispatchKey::TESTING_ONLY_GenericWrapper;

	StandIn(const Tensor &tensor, DeviceType claimed)
		: TensorImpl(DispatchKeySet(key), tensor.dtype(),
			     Device(claimed, claimed == kCPU ? -1 : tensor.device().index())),
		  real(tensor)
	{
		set_sizes_and_strides(tensor.sizes(), tensor.strides());
	}

	const Tensor real;
};

void put_stand_ins(Stack &stack, size_t count, DeviceType claimed)
{
	for (IValue &value : std::span(stack).last(count))
		value = map_tensors(value, [&](const Tensor &tensor) {
			if (tensor.device().type() != device_type())
				return tensor;
			return at::detail::make_tensor<StandIn>(tensor, claimed);
		});
}

/* Returns the device type that the stand-ins claimed. */
DeviceType take_stand_ins(Stack &stack, size_t count)
{
	DeviceType claimed = kCPU;

	for (IValue &value : std::span(stack).last(count))
		value = map_tensors(value, [&](const Tensor &tensor) {
			const auto *stand_in =
				dynamic_cast<StandIn *>(tensor.unsafeGetTensorImpl());

			if (!stand_in)
				return tensor;
			claimed = tensor.device().type();
			return stand_in->real;
		});
	return claimed;
}

void run_for_stand_ins(const OperatorHandle &op, Stack *stack)
{
	const DeviceType claimed = take_stand_ins(*stack, op.schema().arguments().size());

	op.callBoxed(stack);
	put_stand_ins(*stack, op.schema().returns().size(), claimed);
}

void follow_rule(const OperatorHandle &op, Stack *stack, DeviceType owner)
{
	const c10::impl::ExcludeDispatchKeyGuard guard(DispatchKey::AutocastPrivateUse1);
	const auto restore =
		make_scope_exit([owner, old = at::autocast::get_autocast_dtype(owner)] {
			at::autocast::set_autocast_dtype(owner, old);
		});

	at::autocast::set_autocast_dtype(owner, at::autocast::get_autocast_dtype(kVaccel));
	put_stand_ins(*stack, op.schema().arguments().size(), owner);
	op.callBoxedForDispatchKey(at::autocast::get_autocast_dispatch_key_from_device_type(owner),
				   *stack);
	take_stand_ins(*stack, op.schema().returns().size());
}

void autocast_unlisted(const OperatorHandle &op, DispatchKeySet keys, Stack *stack)
{
	const auto has_rule = [&](DispatchKey key) {
		return op.hasKernelForDispatchKey(key) && !op.isKernelFallthroughKernel(key);
	};

	if (!op.operator_name().name.starts_with("aten::")) {
		if (has_rule(DispatchKey::AutocastCUDA))
			return follow_rule(op, stack, kCUDA);
		if (has_rule(DispatchKey::AutocastCPU))
			return follow_rule(op, stack, kCPU);
	}
	op.redispatchBoxed(keys & DispatchKeySet(DispatchKeySet::FULL_AFTER,
						 DispatchKey::AutocastPrivateUse1),
			   stack);
}

} // namespace

#define OVERLOAD_NAME(name, ...) #name __VA_OPT__("." #__VA_ARGS__),

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, library)
{
	cast_for<Cast::lower>(library, { AT_FORALL_LOWER_PRECISION_FP(OVERLOAD_NAME) });
	cast_for<Cast::to_float>(library, { AT_FORALL_FP32(OVERLOAD_NAME) });
	cast_for<Cast::accumulate_in_float>(library,
					    { AT_FORALL_FP32_SET_OPT_DTYPE(OVERLOAD_NAME) });
	cast_for<Cast::to_widest>(library, { AT_FORALL_PROMOTE(OVERLOAD_NAME) });
	/*
	 * PyTorch 2.13 avoids these fused layers only under CUDA's autocast. They take one type,
	 * so each gets the type that its unfused form would return.
	 */
	cast_for<Cast::lower>(library, { "_native_multi_head_attention" });
	cast_for<Cast::to_float>(library, { "_transformer_encoder_layer_fwd" });
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library)
{
	library.fallback(torch::CppFunction::makeFromBoxedFunction<autocast_unlisted>());
}

TORCH_LIBRARY_IMPL(_, TESTING_ONLY_GenericWrapper, library)
{
	library.fallback(torch::CppFunction::makeFromBoxedFunction<run_for_stand_ins>());
}

} // namespace c10::vaccel
