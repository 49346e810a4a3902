// SPDX-License-Identifier: MIT
/*
 * Copies. Between memories, a copy is one run of bytes: each side is first brought
 * to a dense layout of the same type. It waits when CUDA's would, and no more, so
 * that a program has here the ordering that it has on a card.
 */
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>

#include "fallback.h"
#include "kernel.h"
#include "usage.h"

namespace c10::vaccel {
namespace {

bool same_encoding(const Tensor &a, const Tensor &b)
{
	return a.dtype() == b.dtype() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg();
}

bool device_converts(const Tensor &to, const Tensor &from)
{
	return same_encoding(to, from) || (element_type(to.scalar_type()) && !to.is_neg() &&
					   element_type(from.scalar_type()) && !from.is_neg());
}

/* Whether one copy of bytes would do. */
bool same_bytes(const Tensor &a, const Tensor &b)
{
	if (!same_encoding(a, b) || a.sizes() != b.sizes())
		return false;
	return (a.is_contiguous() && b.is_contiguous()) ||
	       (a.strides() == b.strides() && a.is_non_overlapping_and_dense());
}

/* An uninitialised tensor on @device that has the same bytes as a dense form of @model. */
Tensor staging_like(const Tensor &model, Device device)
{
	Tensor staging = at::empty_strided(model.sizes(), dense_strides(model),
					   model.options().device(device));

	staging._set_conj(model.is_conj());
	staging._set_neg(model.is_neg());
	return staging;
}

/* A complex tensor as it is in memory, with no conjugate pending. */
Tensor as_pairs(const Tensor &tensor)
{
	Tensor stored = tensor.alias();

	stored._set_conj(false);
	stored._set_neg(false);
	return at::view_as_real(stored);
}

void copy_strided(const Tensor &to, const Tensor &from)
{
	if (to.dim() > VACCEL_MAX_RANK) {
		const int64_t axis = std::ranges::min_element(to.sizes()) - to.sizes().begin();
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
	Mirrors mirrors;

	Usage::of({ "aten::copy_", "" }).fall_back();

	const IValue source = mirrors.to_cpu(IValue(from), true);

	mirrors.to_cpu(IValue(to), false).toTensor().copy_(source.toTensor());
	mirrors.write_back(to);
}

void copy_within_device(const Tensor &to, const Tensor &from)
{
	at::assert_no_partial_overlap(to, from);
	if (!device_converts(to, from))
		copy_through_cpu(to, from);
	else if (to.is_alias_of(from) &&
		 at::get_overlap_status(to, from) == at::MemOverlapStatus::TooHard)
		copy_within_device(to, from.clone());
	else if (to.is_complex())
		copy_strided(as_pairs(to), as_pairs(from));
	else
		copy_strided(to, from);
}

/* @host is the side that is on the CPU. Pinned memory must outlast the copy. */
void transfer(const Tensor &to, const Tensor &from, const Tensor &host, bool non_blocking)
{
	const VaccelStream stream = getCurrentVaccelStream();

	check(vaccel_copy_async(stream, to.mutable_data_ptr(), from.const_data_ptr(), to.nbytes()));
	if (!non_blocking)
		stream.synchronize();
	else if (is_pinned(host.const_data_ptr()))
		check(vaccel_record_stream(host.const_data_ptr(), stream));
}

void upload(const Tensor &to, const Tensor &from, bool non_blocking)
{
	if (same_bytes(to, from))
		return transfer(to, from, from, non_blocking);

	/* If the device can arrange the bytes, it is the device that reads @from. */
	const bool direct = from.is_non_overlapping_and_dense() && device_converts(to, from);
	const Tensor source = direct ? from : staging_like(to, kCPU).copy_(from);
	const Tensor target = same_bytes(to, source) ? to : staging_like(source, to.device());

	transfer(target, source, source, non_blocking);
	if (!target.is_same(to))
		copy_within_device(to, target);
}

void download(const Tensor &to, const Tensor &from, bool non_blocking)
{
	if (same_bytes(to, from))
		return transfer(to, from, to, non_blocking);

	/* If the device can arrange the bytes, the copy stays asynchronous. */
	const bool direct = to.is_non_overlapping_and_dense() && device_converts(to, from);
	const Tensor source = staging_like(direct ? to : from, from.device());

	copy_within_device(source, from);
	if (direct)
		return transfer(to, source, to, non_blocking);

	const Tensor target = staging_like(source, kCPU);

	transfer(target, source, target, false);
	to.copy_(target);
}

/* On the source's stream, after the work on both devices' streams, and before what follows. */
void copy_between_devices(const Tensor &to, const Tensor &from)
{
	const VaccelStream sender = getCurrentVaccelStream(from.device().index());
	const VaccelStream receiver = getCurrentVaccelStream(to.device().index());
	const Tensor target = to.is_non_overlapping_and_dense() ? to :
								  staging_like(to, to.device());
	Tensor source = from;

	if (!same_bytes(target, from)) {
		source = staging_like(to, from.device());
		copy_tensor(source, from);
	}
	check(vaccel_stream_wait_stream(sender, receiver));
	check(vaccel_copy_async(sender, target.mutable_data_ptr(), source.const_data_ptr(),
				target.nbytes()));
	check(vaccel_stream_wait_stream(receiver, sender));
	if (!target.is_same(to))
		copy_within_device(to, target);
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
