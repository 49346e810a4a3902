/* SPDX-License-Identifier: MIT */
/*
 * A shortcut past the shape rule of an element-wise operator, which takes longer than all else in a
 * small call.
 *
 * In a plain call, the tensors are on the current device, and those that have axes are row-major
 * and of one shape. So is the result. Whether the rule accepts such a call, and the types that it
 * chooses, depend only on the call's signature: the kind and type of each argument. So the rule runs
 * for the first call with a signature, and later ones reuse its answer.
 */
#pragma once

#include "allocator.h"
#include "kernel.h"

namespace c10::vaccel {

/* Whether the device can compute with @tensor as it is. */
inline bool computable(const Tensor &tensor)
{
	return element_type(tensor.scalar_type()) != VACCEL_TYPE_NONE &&
	       tensor.dim() <= VACCEL_MAX_RANK && !tensor.is_neg() && !tensor._is_zerotensor();
}

class PlainCall {
public:
	/* The answers for one operator. Each has the signature above the two types, or is 0. */
	using Answers = std::array<std::atomic<uint64_t>, 8>;

	[[gnu::flatten]] PlainCall(ArrayRef<IValue> arguments, const Tensor &written)
	{
		if (arguments.size() > kMostArguments)
			return;

		const Device device(device_type(), device_ = current_device());
		uint64_t signature = 1 + uint64_t(get_default_dtype_as_scalartype());

		for (const IValue &argument : arguments) {
			const Kind kind = argument.isTensor() ?
						  kind_of(argument.toTensor(), device, written) :
						  kind_of(argument);
			const ScalarType type = kind >= CPU_NUMBER ?
							argument.toTensor().scalar_type() :
							kByte;

			if (kind == NOT_PLAIN || size_t(type) >= kTypes)
				return;
			signature = signature << 8 | (kind * kTypes + size_t(type));
		}
		if (has_device_tensor_ && (!written.defined() || written.sizes() == sizes_))
			signature_ = signature;
	}

	/* Do what the shape rule would, if its answer is known. */
	bool recall(const Answers &answers, Call &call) const
	{
		const uint64_t answer = answers[slot()].load(std::memory_order_relaxed);

		if (!signature_ || answer >> 16 != signature_)
			return false;
		call.type = ScalarType(uint8_t(answer));
		if (!call.result().defined())
			call.result() = new_result(ScalarType(uint8_t(answer >> 8)));
		return true;
	}

	/* The shape rule has accepted @call. */
	void remember(Answers &answers, Call &call) const
	{
		const Tensor &result = call.result();

		if (signature_ && result.defined() && result.sizes() == sizes_)
			answers[slot()].store(signature_ << 16 |
						      uint64_t(result.scalar_type()) << 8 |
						      uint8_t(call.type),
					      std::memory_order_relaxed);
	}

private:
	/* A signature has a byte for each argument, and one for the default type. */
	static constexpr size_t kMostArguments = 5;
	static constexpr size_t kTypes = 32;

	/* A rule may check a Scalar's value, so only the usual values are plain. */
	enum Kind {
		NOT_PLAIN,
		NONE,
		ZERO,
		ONE,
		/* The rest are tensors. This one stands for a number of Python's, as in x * 2. */
		CPU_NUMBER,
		RANK_ZERO,
		ROW_MAJOR,
	};

	static Kind kind_of(const IValue &value)
	{
		if (value.isInt())
			return value.toInt() == 1 ? ONE : value.toInt() == 0 ? ZERO : NOT_PLAIN;
		return value.isNone() ? NONE : NOT_PLAIN;
	}

	Kind kind_of(const Tensor &tensor, Device device, const Tensor &written)
	{
		if (!tensor.defined() || !computable(tensor))
			return NOT_PLAIN;
		if (tensor.unsafeGetTensorImpl()->is_wrapped_number() && tensor.is_cpu())
			return CPU_NUMBER;
		/* The rule must see whether an input overlaps the result. */
		if (tensor.device() != device ||
		    (written.defined() && !written.is_same(tensor) && written.is_alias_of(tensor)))
			return NOT_PLAIN;
		has_device_tensor_ = true;
		if (!tensor.dim())
			return RANK_ZERO;
		if (sizes_.empty())
			sizes_ = tensor.sizes();
		return tensor.sizes() == sizes_ && is_row_major(tensor) ? ROW_MAJOR : NOT_PLAIN;
	}

	/* Stricter than is_contiguous(): a result inherits odd strides of axes of size 1. */
	static bool is_row_major(const Tensor &tensor)
	{
		const IntArrayRef sizes = tensor.sizes(), strides = tensor.strides();
		int64_t elements = 1;

		for (size_t axis = sizes.size(); axis--; elements *= sizes[axis])
			if (strides[axis] != elements)
				return false;
		return elements;
	}

	/* This is allocate(), without its checks of sizes that an argument already has. */
	[[gnu::flatten]] Tensor new_result(ScalarType type) const
	{
		const caffe2::TypeMeta meta = scalarTypeToTypeMeta(type);
		const size_t bytes = multiply_integers(sizes_) * meta.itemsize();
		Storage storage({}, bytes, allocate_bytes(bytes, device_), device_allocator(),
				true);
		auto result = make_intrusive<TensorImpl, UndefinedTensorImpl>(
			std::move(storage), DispatchKeySet(tensor_key()), meta);

		result->set_sizes_contiguous(sizes_);
		return Tensor(std::move(result));
	}

	size_t slot() const
	{
		return signature_ * 0x9e3779b97f4a7c15 >> 61;
	}

	/* 0 if the call is not plain. */
	uint64_t signature_ = 0;
	IntArrayRef sizes_;
	DeviceIndex device_ = -1;
	bool has_device_tensor_ = false;
};

} // namespace c10::vaccel
