// SPDX-License-Identifier: MIT
/* The rules are those of PyTorch's CUDA kernels. Composite operators wait through their parts. */
#include "card_waits.h"

#include <atomic>
#include <unordered_map>

#include <torch/headeronly/version.h>

#include "fallback.h"

namespace c10::vaccel {
namespace {

enum SyncDebugMode {
	SILENT,
	WARN,
	RAISE
};

std::atomic<int64_t> sync_debug_mode = SILENT;

void set_sync_debug_mode(int64_t mode)
{
	TORCH_WARN_ONCE("Synchronization debug mode is a prototype feature and does not yet detect "
			"all synchronizing operations");
	TORCH_CHECK(mode >= SILENT && mode <= RAISE,
		    "invalid value of debug_mode, expected one of 0,1,2");
	sync_debug_mode = mode;
}

using Arguments = ArrayRef<IValue>;

vaccel_wait_reason when(bool waits, vaccel_wait_reason reason)
{
	return waits ? reason : VACCEL_WAIT_UNSTATED;
}

template <vaccel_wait_reason reason> vaccel_wait_reason always(Arguments)
{
	return reason;
}

/* With no elements, there is nothing to read. */
template <vaccel_wait_reason reason> vaccel_wait_reason unless_empty(Arguments arguments)
{
	return when(arguments[0].toTensor().numel(), reason);
}

/* The kernel reads argument @index on the host, if that is a tensor. */
template <size_t index> vaccel_wait_reason reads_value(Arguments arguments)
{
	const IValue &value = arguments[index];

	return when(value.isTensor() && !value.toTensor().is_cpu() && value.toTensor().numel(),
		    VACCEL_WAIT_FOR_VALUE);
}

vaccel_wait_reason copy_waits(Arguments arguments)
{
	const Tensor &to = arguments[0].toTensor(), &from = arguments[1].toTensor();

	return when(to.is_cpu() != from.is_cpu() && to.numel() && !arguments[2].toBool(),
		    to.is_cpu() ? VACCEL_WAIT_FOR_DOWNLOAD : VACCEL_WAIT_FOR_UPLOAD);
}

vaccel_wait_reason equal_waits(Arguments arguments)
{
	const Tensor &a = arguments[0].toTensor(), &b = arguments[1].toTensor();

	return when(a.sizes() == b.sizes() && a.numel(), VACCEL_WAIT_FOR_VALUE);
}

bool is_mask(const Tensor &index)
{
	return index.scalar_type() == kBool || index.scalar_type() == kByte;
}

/* A mask on the device must be counted. One on the CPU is counted there, and sent with no wait. */
vaccel_wait_reason index_waits(Arguments arguments)
{
	bool counts = false, uploads = false;

	for_each_tensor(arguments[1], [&](const Tensor &index) {
		counts |= is_mask(index) && !index.is_cpu() && index.numel();
		uploads |= !is_mask(index) && index.is_cpu() && index.numel();
	});
	return counts ? VACCEL_WAIT_FOR_SHAPE : when(uploads, VACCEL_WAIT_FOR_UPLOAD);
}

/* One value from the CPU is filled in under a single mask, and else is uploaded first. */
vaccel_wait_reason index_put_waits(Arguments arguments)
{
	const Tensor &values = arguments[2].toTensor();
	const bool is_number = values.is_cpu() && values.numel() == 1;
	/* Older releases put the number of x[mask] = 1 on any device but CUDA before they call us. */
	const bool was_number = TORCH_VERSION_MINOR < 16 && device_type() != kCUDA && !values.dim();
	size_t indices = 0, device_masks = 0;

	for_each_tensor(arguments[1], [&](const Tensor &index) {
		indices++;
		device_masks += is_mask(index) && !index.is_cpu();
	});
	if ((is_number || was_number) && indices == 1 && device_masks == 1 &&
	    !arguments[3].toBool())
		return VACCEL_WAIT_UNSTATED;
	return index_waits(arguments) ?: when(is_number, VACCEL_WAIT_FOR_UPLOAD);
}

vaccel_wait_reason repeat_interleave_waits(Arguments arguments)
{
	return when(arguments[0].toTensor().numel() && arguments[1].isNone(),
		    VACCEL_WAIT_FOR_SHAPE);
}

/* With equal bounds, the data's own are used. */
vaccel_wait_reason histc_waits(Arguments arguments)
{
	return when(arguments[0].toTensor().numel() && arguments[2].toScalar().toDouble() ==
							       arguments[3].toScalar().toDouble(),
		    VACCEL_WAIT_FOR_VALUE);
}

/* Unless it is told not to, it checks the lengths on the host. */
vaccel_wait_reason segment_reduce_waits(Arguments arguments)
{
	return when(!arguments[2].isNone() && !arguments[6].toBool(), VACCEL_WAIT_FOR_VALUE);
}

} // namespace

WaitRule wait_rule_of(const OperatorName &name)
{
	constexpr WaitRule shape = unless_empty<VACCEL_WAIT_FOR_SHAPE>;
	/* The solvers read a status back. */
	constexpr WaitRule status = unless_empty<VACCEL_WAIT_FOR_VALUE>;
	static const std::unordered_map<std::string_view, WaitRule> rules = {
		{ "aten::_ctc_loss", always<VACCEL_WAIT_FOR_UPLOAD> },
		{ "aten::_index_put_impl_", index_put_waits },
		{ "aten::_linalg_eigh", status },
		{ "aten::_linalg_eigvals", status },
		{ "aten::_linalg_svd", status },
		{ "aten::_local_scalar_dense", reads_value<0> },
		{ "aten::_unique", shape },
		{ "aten::_unique2", shape },
		{ "aten::bincount", shape },
		{ "aten::copy_", copy_waits },
		{ "aten::equal", equal_waits },
		{ "aten::histc", histc_waits },
		{ "aten::index", index_waits },
		{ "aten::index_fill_", reads_value<3> },
		{ "aten::linalg_eig", status },
		{ "aten::linalg_lstsq", status },
		{ "aten::linalg_matrix_exp", status },
		{ "aten::masked_fill_", reads_value<2> },
		{ "aten::masked_select", shape },
		{ "aten::nonzero", shape },
		{ "aten::normal", reads_value<1> },
		{ "aten::repeat_interleave", repeat_interleave_waits },
		{ "aten::segment_reduce", segment_reduce_waits },
		{ "aten::unique_consecutive", shape },
		{ "aten::unique_dim", shape },
		{ "aten::unique_dim_consecutive", shape },
	};
	const auto found = rules.find(name.name);

	return found == rules.end() ? nullptr : found->second;
}

/* Programs and tests match this text, which is PyTorch's. */
void debug_synchronization()
{
	constexpr const char *message = "called a synchronizing CUDA operation";
	const int64_t mode = sync_debug_mode.load(std::memory_order_relaxed);

	TORCH_CHECK(mode != RAISE, message);
	if (mode == WARN)
		TORCH_WARN(message);
}

void CardWait::begin(vaccel_wait_reason reason, const std::string &name)
{
	if (!reason)
		return;
	/* A copy is refused where it is made, with the remedy. */
	if (is_capturing() && name != "aten::copy_")
		forbid_in_capture(str(name == "aten::_local_scalar_dense" ? "item()" : name,
				      ", which makes the host wait,"));
	debug_synchronization();
	reason_.emplace(reason);
}

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("set_sync_debug_mode", set_sync_debug_mode);
	library.def("get_sync_debug_mode", [] { return sync_debug_mode.load(); });
}

} // namespace c10::vaccel
