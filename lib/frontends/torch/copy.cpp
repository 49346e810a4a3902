// SPDX-License-Identifier: MIT
/*
 * Copies. Between memories, a copy is one run of bytes: each side is first brought to a dense
 * layout of the same type. Which side does that decides when the copy reads, writes and waits,
 * so the choices here are those of PyTorch's copy for CUDA:
 *
 * - The host converts for a blocking copy, and the device for a non-blocking one.
 * - Each side reorders its own tensor, through a row-major temporary. On the host that is
 *   pageable memory, so it is filled or emptied before the call returns. On the device it is
 *   emptied after a blocking upload's wait, so that step is only queued.
 * - Between devices, a copy is ordered both ways with the current streams of both.
 */
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <c10/util/strides.h>

#include "fallback.h"
#include "kernel.h"

namespace c10::vaccel {
namespace {

bool same_encoding(const Tensor &a, const Tensor &b)
{
	return a.dtype() == b.dtype() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg();
}

/* Whether the two differ at most by a pending conjugate or negation that the device can apply. */
bool same_but_for_signs(const Tensor &a, const Tensor &b)
{
	const ScalarType part = toRealValueType(a.scalar_type());

	return same_encoding(a, b) || (a.dtype() == b.dtype() && isFloatingType(part) &&
				       element_type(part) && a.dim() < VACCEL_MAX_RANK);
}

bool device_converts(const Tensor &to, const Tensor &from)
{
	return same_but_for_signs(to, from) || (element_type(to.scalar_type()) && !to.is_neg() &&
						element_type(from.scalar_type()) && !from.is_neg());
}

/* Whether the two have no gaps, and their elements in the same order. */
bool same_layout(const Tensor &a, const Tensor &b)
{
	return a.sizes() == b.sizes() &&
	       ((a.is_contiguous() && b.is_contiguous()) ||
		(a.strides() == b.strides() && a.is_non_overlapping_and_dense()));
}

/* Whether one copy of bytes would do. */
bool same_bytes(const Tensor &a, const Tensor &b)
{
	return same_encoding(a, b) && same_layout(a, b);
}

Tensor staging(IntArrayRef sizes, IntArrayRef strides, const Tensor &encoding, Device device)
{
	Tensor made = at::empty_strided(sizes, strides, encoding.options().device(device));

	made._set_conj(encoding.is_conj());
	made._set_neg(encoding.is_neg());
	return made;
}

/* An uninitialised tensor on @device that has the same bytes as a dense form of @model. */
Tensor staging_like(const Tensor &model, Device device)
{
	return staging(model.sizes(), dense_strides(model), model, device);
}

/* @tensor broadcast to @sizes, row-major and encoded like @encoding: a copy, if need be. */
Tensor row_major(const Tensor &tensor, IntArrayRef sizes, const Tensor &encoding)
{
	const Tensor whole = tensor.expand(sizes);

	if (whole.is_contiguous() && same_encoding(whole, encoding))
		return whole;
	return staging(sizes, contiguous_strides(sizes), encoding, tensor.device()).copy_(tensor);
}

/* The real numbers that are in memory, with no conjugate or negation pending. */
Tensor as_stored(const Tensor &tensor)
{
	Tensor stored = tensor.alias();

	stored._set_conj(false);
	stored._set_neg(false);
	return stored.is_complex() ? at::view_as_real(stored) : stored;
}

/* By the sign bit, since arithmetic would flush denormals. */
void negate(const Tensor &reals)
{
	const size_t size = reals.itemsize();
	const Tensor bits = reals.view(size == 2 ? kShort : size == 4 ? kInt : kLong);

	binary(bits, VACCEL_BINARY_BIT_XOR, bits,
	       { INT64_MIN >> (64 - 8 * size), bits.scalar_type() });
}

/* @to holds the bits of @from. Make it hold the values. */
void correct_signs(const Tensor &to, const Tensor &from)
{
	if (to.is_conj() != from.is_conj())
		negate(as_stored(to).select(-1, 1));
	if (to.is_neg() != from.is_neg())
		negate(as_stored(to));
}

void copy_strided(const Tensor &to, const Tensor &from)
{
	if (to.dim() > VACCEL_MAX_RANK) {
		const IntArrayRef sizes = to.sizes();
		const int64_t axis = std::ranges::min_element(sizes) - sizes.begin();
		const Tensor whole = from.expand(to.sizes());

		for (int64_t i = 0; i < to.size(axis); i++)
			copy_strided(to.select(axis, i), whole.select(axis, i));
	} else if (to.dtype() == from.dtype()) {
		Operation(VACCEL_OP_CAST).launch({ Operand::bits(to), Operand::bits(from) });
	} else if (from.is_floating_point() && isIntegralType(to.scalar_type(), false) &&
		   to.itemsize() < sizeof(int32_t)) {
		/* The device saturates, where PyTorch goes through a wide integer, and wraps. */
		cast(to, from.to(kLong));
	} else {
		cast(to, from);
	}
}

void copy_through_cpu(const Tensor &to, const Tensor &from)
{
	Stack arguments = { to, from, false };

	run_on_cpu(Dispatcher::singleton().findSchemaOrThrow("aten::copy_", ""), &arguments);
}

void copy_within_device(const Tensor &to, const Tensor &from)
{
	at::assert_no_partial_overlap(to, from);
	if (!device_converts(to, from))
		return copy_through_cpu(to, from);
	if (to.is_alias_of(from) &&
	    at::get_overlap_status(to, from) == at::MemOverlapStatus::TooHard)
		return copy_within_device(to, from.clone());
	if (to.is_complex())
		copy_strided(as_stored(to), as_stored(from));
	else
		copy_strided(to, from);
	correct_signs(to, from);
}

bool is_pinned_tensor(const Tensor &host)
{
	return is_pinned(host.const_data_ptr());
}

/* @host is the side that is on the CPU. */
void transfer(const Tensor &to, const Tensor &from, const Tensor &host, bool non_blocking)
{
	const VaccelStream stream = getCurrentVaccelStream();

	/* Programs match PyTorch's words for this. */
	if (is_capturing() && !is_pinned_tensor(host))
		forbid_in_capture(
			"a copy with pageable memory (Cannot copy between CPU and CUDA "
			"tensors during CUDA graph capture unless the CPU tensor is pinned)");
	check(vaccel_copy_async(stream, to.mutable_data_ptr(), from.const_data_ptr(), to.nbytes()));

	const int status = non_blocking ? 0 : vaccel_stream_synchronize(stream, VACCEL_FOREVER);

	/* Pinned memory must outlast a copy that is still queued. */
	if ((non_blocking || status == -EINTR) && is_pinned_tensor(host))
		check(vaccel_record_stream(host.const_data_ptr(), stream));
	check(status);
}

/*
 * What the device cannot convert goes through the fallback if the host's side is pinned: that
 * memory must be used in the stream's order.
 */
bool converts_on_device(const Tensor &to, const Tensor &from, bool non_blocking)
{
	return non_blocking &&
	       (device_converts(to, from) || is_pinned_tensor(to.is_cpu() ? to : from));
}

void upload(const Tensor &to, const Tensor &from, bool non_blocking)
{
	if (same_layout(to, from) && same_but_for_signs(to, from)) {
		transfer(to, from, from, non_blocking);
		return correct_signs(to, from);
	}

	const Tensor source = row_major(from, to.sizes(),
					converts_on_device(to, from, non_blocking) ? from : to);
	const Tensor target = same_bytes(to, source) ? to : staging_like(source, to.device());

	transfer(target, source, source, non_blocking);
	if (!target.is_same(to))
		copy_within_device(to, target);
}

void download(const Tensor &to, const Tensor &from, bool non_blocking)
{
	if (same_bytes(to, from))
		return transfer(to, from, to, non_blocking);

	const Tensor source = row_major(from, to.sizes(),
					converts_on_device(to, from, non_blocking) ? to : from);

	if (same_bytes(to, source))
		return transfer(to, source, to, non_blocking);

	const Tensor target = staging_like(source, kCPU);

	transfer(target, source, target, false);
	to.copy_(target);
}

/* Like a card's copy on the source's stream, where one device can reach the other's memory. */
void copy_between_devices(const Tensor &to, const Tensor &from)
{
	const VaccelStream sender = getCurrentVaccelStream(from.device().index());
	const VaccelStream receiver = getCurrentVaccelStream(to.device().index());
	const Tensor target = to.is_non_overlapping_and_dense() ? to :
								  staging_like(to, to.device());
	Tensor source = from;

	check(vaccel_stream_wait_stream(sender, receiver));
	if (!same_bytes(target, from)) {
		source = staging_like(to, from.device());
		copy_tensor(source, from);
	}
	check(vaccel_copy_async(sender, target.mutable_data_ptr(), source.const_data_ptr(),
				target.nbytes()));
	check(vaccel_stream_wait_stream(receiver, sender));
	if (!target.is_same(to)) {
		copy_within_device(to, target);
		check(vaccel_stream_wait_stream(sender, receiver));
	}
}

void copy_kernel(Call &, const Tensor &to, const Tensor &from, bool non_blocking)
{
	TORCH_CHECK(!to._is_zerotensor(),
		    "ZeroTensors are immutable. Please materialize the "
		    "tensor using `.clone()`, if you want a mutable zero tensor.");
	for (const Tensor &side : { to, from })
		TORCH_CHECK(side.is_cpu() || side.device().type() == device_type(),
			    "Cannot copy between vaccel and ", side.device(),
			    "; go through the CPU");
	if (!to.is_same(from))
		copy_tensor(to, from, non_blocking);
}

void item(Call &call, const Tensor &self)
{
	TORCH_CHECK(self.numel(), "_local_scalar_dense: Empty tensor not supported");

	const Tensor first = self.as_strided({}, {});
	const Tensor host = staging_like(first, kCPU);

	copy_tensor(host, first, false);
	call.value = host.item();
}

const Kernels copy_kernels = {
	{ "copy_", UNCHECKED, nullptr, run<copy_kernel> },
	{ "_local_scalar_dense", UNCHECKED, nullptr, run<item> },
};

} // namespace

DimVector dense_strides(const Tensor &tensor)
{
	if (tensor.is_non_overlapping_and_dense())
		return DimVector(tensor.strides());
	return DimVector(at::infer_dense_strides(tensor.sizes(), tensor.strides()));
}

void copy_tensor(const Tensor &to, const Tensor &from, bool non_blocking)
{
	if (to.sizes() != from.sizes())
		TORCH_CHECK(IntArrayRef(at::infer_size_dimvector(to.sizes(), from.sizes())) ==
				    to.sizes(),
			    "output with shape ", to.sizes(), " doesn't match the broadcast shape ",
			    IntArrayRef(at::infer_size_dimvector(to.sizes(), from.sizes())));
	if (!to.numel())
		return;
	at::assert_no_internal_overlap(to);
	if (from._is_zerotensor())
		return void(to.zero_());

	const VaccelGuard guard(to.is_cpu() ? from.device() : to.device());

	if (from.is_cpu())
		upload(to, from, non_blocking);
	else if (to.is_cpu())
		download(to, from, non_blocking);
	else if (to.device() != from.device())
		copy_between_devices(to, from);
	else
		copy_within_device(to, from);
}

} // namespace c10::vaccel
