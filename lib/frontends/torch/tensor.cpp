// SPDX-License-Identifier: MIT
/* Making, viewing and resizing tensors: the operators that compute nothing. */
#include <ATen/EmptyTensor.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/resize_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/view_native.h>

#include "backend.h"

namespace c10::vaccel {
namespace {

DispatchKeySet tensor_keys()
{
	return DispatchKeySet(tensor_key());
}

Device device_for_new(std::optional<Device> device, std::optional<bool> pin_memory)
{
	TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
	return { device_type(), device ? device->index() : DeviceIndex(-1) };
}

Tensor empty(IntArrayRef sizes, std::optional<ScalarType> type, std::optional<Layout>,
	     std::optional<Device> device, std::optional<bool> pin_memory,
	     std::optional<MemoryFormat> format)
{
	const VaccelGuard guard(device_for_new(device, pin_memory));

	return at::detail::empty_generic(sizes, device_allocator(), tensor_keys(),
					 dtype_or_default(type), format);
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, std::optional<ScalarType> type,
		     std::optional<Layout>, std::optional<Device> device,
		     std::optional<bool> pin_memory)
{
	const VaccelGuard guard(device_for_new(device, pin_memory));

	return at::detail::empty_strided_generic(sizes, strides, device_allocator(), tensor_keys(),
						 dtype_or_default(type));
}

/* The CPU's resize_() and set_() touch no data once the storage is large enough. */
void reserve(const Storage &storage, IntArrayRef sizes, IntArrayRef strides, size_t item_size,
	     int64_t offset)
{
	at::detail::check_size_nonnegative(sizes);
	if (!multiply_integers(sizes))
		return;

	const size_t bytes =
		strides.empty() ?
			at::detail::computeStorageNbytesContiguous(sizes, item_size, offset) :
			at::detail::computeStorageNbytes(sizes, strides, item_size, offset);

	if (bytes > storage.nbytes())
		resize_storage(storage, bytes);
}

const Tensor &resize_tensor(const Tensor &self, IntArrayRef sizes,
			    std::optional<MemoryFormat> format)
{
	reserve(self.storage(), sizes, {}, self.itemsize(), self.storage_offset());
	return at::native::resize_(self, sizes, format);
}

Tensor &set_storage(Tensor &self, Storage storage, int64_t offset, IntArrayRef sizes,
		    IntArrayRef strides)
{
	if (storage.device() == self.device() && offset >= 0)
		reserve(storage, sizes, strides, self.itemsize(), offset);
	return at::native::set_storage_cpu_(self, std::move(storage), offset, sizes, strides);
}

Tensor &set_empty(Tensor &self)
{
	const VaccelGuard guard(self.device());

	return self.set_(allocate({ 0 }, self.scalar_type()));
}

void record_stream(Tensor &self, Stream stream)
{
	impl::VaccelGuardImpl().recordDataPtrOnStream(self.storage().data_ptr(), stream);
}

void share_cpu_kernel(const OperatorHandle &op, Stack *stack)
{
	op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), stack);
}

} // namespace

Tensor allocate(IntArrayRef sizes, ScalarType type, IntArrayRef strides)
{
	if (strides.empty())
		return at::detail::empty_generic(sizes, device_allocator(), tensor_keys(), type,
						 {});
	return at::detail::empty_strided_generic(sizes, strides, device_allocator(), tensor_keys(),
						 type);
}

void register_layout_kernels(torch::Library &library)
{
	library.impl("empty.memory_format", TORCH_FN(empty));
	library.impl("empty_strided", TORCH_FN(empty_strided));
	library.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
	library.impl("view", TORCH_FN(at::native::view));
	library.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
	register_layout_kernels(library);
	library.impl("resize_", TORCH_FN(resize_tensor));
	library.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
	library.impl("set_", TORCH_FN(set_empty));
	library.impl("record_stream", TORCH_FN(record_stream));

	/* These CPU kernels read no data: they change metadata, or call other operators. */
	for (const char *name : { "set_.source_Storage", "set_.source_Tensor", "is_set_to",
				  "unfold", "view_as_real", "view_as_complex", "roll" })
		library.impl(name, torch::CppFunction::makeFromBoxedFunction<share_cpu_kernel>());
}

} // namespace c10::vaccel
