// SPDX-License-Identifier: MIT
/* Sends what would reach a CUDA kernel to PrivateUse1: to a kernel of ours, or to the fallback. */
#include <map>
#include <unordered_set>

#include <ATen/native/ConvUtils.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/SDPBackend.h>
#include <ATen/ops/_convolution_native.h>
#include <ATen/ops/_fused_sdp_choice_ops.h>
#include <ATen/ops/convolution_overrideable.h>

#include "mode.h"

namespace c10::vaccel {
namespace {

/* Each of CUDA's keys, and the same key of PrivateUse1. */
constexpr std::pair<DispatchKey, DispatchKey> kBackendKeys[] = {
	{ DispatchKey::CUDA, DispatchKey::PrivateUse1 },
	{ DispatchKey::SparseCUDA, DispatchKey::SparsePrivateUse1 },
	{ DispatchKey::SparseCsrCUDA, DispatchKey::SparseCsrPrivateUse1 },
	{ DispatchKey::QuantizedCUDA, DispatchKey::QuantizedPrivateUse1 },
	{ DispatchKey::NestedTensorCUDA, DispatchKey::NestedTensorPrivateUse1 },
};

struct Redirect final : OperatorKernel {
	explicit Redirect(DispatchKey target) : target(target)
	{
	}

	void operator()(const OperatorHandle &op, DispatchKeySet, Stack *stack)
	{
		op.redispatchBoxed(target, stack);
	}

	const DispatchKeySet target;
};

/* Registrations last as long as their library, and ours are for good. */
torch::Library &library_for(const std::string &name, DispatchKey key)
{
	static auto &libraries = *new std::map<std::pair<std::string, DispatchKey>, torch::Library>;
	const std::string space = name.substr(0, name.find(':'));

	return libraries
		.try_emplace({ space, key }, torch::Library::IMPL, space, key, __FILE__, __LINE__)
		.first->second;
}

torch::CppFunction redirect_to(DispatchKey target)
{
	return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Redirect>(target));
}

void redirect(const OperatorHandle &op, DispatchKey from, DispatchKey to)
{
	const std::string name = toString(op.operator_name());

	library_for(name, from).impl(name.c_str(), redirect_to(to));
}

/* A library's "CUDA kernel" in Python is made of other operators, and can run as it is. */
bool is_compiled(const OperatorHandle &op, DispatchKey key)
{
	const std::string state = op.dumpState();
	const size_t start = state.find(str("\n", key, ": ")) + 1;
	const std::string registration = state.substr(start, state.find('\n', start) - start);

	/* It names the file that registered the kernel: "/dev/null" for torch.library. */
	return std::ranges::none_of(std::array{ ".py:", "/dev/null:", ">:" }, [&](const char *end) {
		return registration.find(end) != std::string::npos;
	});
}

void redirect_operator(const OperatorHandle &op, DispatchKey cuda, DispatchKey ours)
{
	const bool is_aten = op.operator_name().name.starts_with("aten::");
	const bool has_ours = op.hasKernelForDispatchKey(ours);

	if (op.hasKernelForDispatchKey(cuda) && !is_aten && !is_compiled(op, cuda))
		return;
	redirect(op, cuda, ours);
	/* A fused kernel that we lack is decomposed, and autograd must then see the parts. */
	if (cuda == DispatchKey::CUDA && !has_ours &&
	    op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd))
		redirect(op, DispatchKey::AutogradCUDA, DispatchKey::AutogradPrivateUse1);
}

/* Visit each operator, and each pair of keys, that has gained a kernel since the last call. */
void for_each_new_kernel(void (*visit)(const OperatorHandle &, DispatchKey, DispatchKey))
{
	static std::mutex lock;
	static std::unordered_set<OperatorName> done[std::size(kBackendKeys)];
	const std::lock_guard guard(lock);
	Dispatcher &dispatcher = Dispatcher::singleton();
	NoWarnings quiet;

	for (const OperatorName &name : dispatcher.getAllOpNames()) {
		const std::optional<OperatorHandle> op = dispatcher.findSchema(name);

		for (size_t i = 0; op && i < std::size(kBackendKeys); i++) {
			const auto [cuda, ours] = kBackendKeys[i];

			if ((op->hasKernelForDispatchKey(cuda) ||
			     op->hasKernelForDispatchKey(ours)) &&
			    done[i].insert(name).second)
				visit(*op, cuda, ours);
		}
	}
}

/* This is called again after each library is loaded, since it may have brought kernels. */
void redirect_new_kernels()
{
	for_each_new_kernel(redirect_operator);
}

/* PyTorch would choose among CUDA's own convolutions. Choosing also checks the shapes. */
Tensor convolve(const Tensor &x, const Tensor &weight, const std::optional<Tensor> &bias,
		IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, bool transposed,
		IntArrayRef output_padding, int64_t groups, bool, bool, bool, bool)
{
	const at::native::ConvBackend chosen = at::native::select_conv_backend(
		x, weight, bias, fromIntArrayRefSlow(stride), fromIntArrayRefSlow(padding),
		fromIntArrayRefSlow(dilation), transposed, fromIntArrayRefSlow(output_padding),
		groups, std::nullopt);
	const auto for_each_axis = [&](IntArrayRef list) {
		return list.size() == 1 ? DimVector(x.dim() - 2, list[0]) : DimVector(list);
	};

	if (chosen == at::native::ConvBackend::Empty)
		return at::native::_convolution(x, weight, bias, stride, padding, dilation,
						transposed, output_padding, groups, false, false,
						false, false);
	return at::convolution_overrideable(x, weight, bias, for_each_axis(stride),
					    for_each_axis(padding), for_each_axis(dilation),
					    transposed, for_each_axis(output_padding), groups);
}

/* Attention asks this by device type, past the dispatcher. */
int64_t choose_attention(const Tensor &query, const Tensor &key, const Tensor &value,
			 const std::optional<Tensor> &mask, double dropout, bool is_causal,
			 std::optional<double> scale, bool grouped)
{
	static const bool has_ours = Dispatcher::singleton()
					     .findSchemaOrThrow("aten::_fused_sdp_choice", "")
					     .hasKernelForDispatchKey(DispatchKey::PrivateUse1);

	if (!has_ours)
		return int64_t(at::SDPBackend::math);
	return at::_ops::_fused_sdp_choice::redispatch(DispatchKeySet(DispatchKey::PrivateUse1),
						       query, key, value, mask, dropout, is_causal,
						       scale, grouped);
}

void answer_no(const OperatorHandle &op, Stack *stack)
{
	torch::jit::drop(*stack, op.schema().arguments().size());
	stack->emplace_back(false);
}

} // namespace

void take_over_kernels()
{
	NoWarnings quiet;

	redirect_new_kernels();
	for (const auto &[cuda, ours] : kBackendKeys)
		library_for("_", cuda).fallback(redirect_to(ours));

	torch::Library &aten = library_for("aten", DispatchKey::CUDA);

	register_layout_kernels(aten);
	aten.impl("_convolution", TORCH_FN(convolve));
	aten.impl("_fused_sdp_choice", TORCH_FN(choose_attention));
	at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(choose_attention);
	for (const char *name : { "_use_cudnn_ctc_loss", "_use_cudnn_ctc_loss.Tensor",
				  "_use_miopen_ctc_loss", "_use_miopen_ctc_loss.Tensor" })
		aten.impl(name, torch::CppFunction::makeFromBoxedFunction<answer_no>());
	/* Those are ours, and must not be taken for a library's. */
	for_each_new_kernel([](const OperatorHandle &, DispatchKey, DispatchKey) {});
}

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("redirect_new_kernels", redirect_new_kernels);
}

} // namespace c10::vaccel
