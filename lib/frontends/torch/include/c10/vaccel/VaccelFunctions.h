/* SPDX-License-Identifier: MIT */
/*
 * c10::vaccel mirrors c10::cuda. All state is the runtime's, so these headers need
 * no library but PyTorch's and libvaccelrt.
 */
#pragma once

#include <exception>
#include <utility>

#include <ATen/DeviceAccelerator.h>
#include <c10/core/Device.h>
#include <c10/util/Exception.h>
#include <vaccel/runtime.h>

namespace c10::vaccel {

/* The type under which kernels are registered. Tensors have it too, except in CUDA mode. */
constexpr DeviceType kVaccel = DeviceType::PrivateUse1;

namespace detail {
inline DeviceType device_type = at::getAccelerator() == kCUDA ? kCUDA : kVaccel;

/* What a Python signal handler raised during a wait, until the wait has returned. */
C10_EXPORT inline thread_local std::exception_ptr interruption;
} // namespace detail

/* The device type of vaccel's tensors and streams in this process: kVaccel, or kCUDA. */
inline DeviceType device_type() noexcept
{
	return detail::device_type;
}

/* Programs that retry with a smaller batch know the error by these words. */
inline const char *out_of_memory() noexcept
{
	return device_type() == kCUDA ? "CUDA out of memory. vaccel: " : "vaccel out of memory: ";
}

/* Programs that ask whether code can be captured know a refusal by CUDA's number, or its words. */
[[noreturn]] inline void throw_capture_error()
{
	const vaccel_capture_error code = vaccel_capture_last_error();
	const char *const words =
		code == VACCEL_CAPTURE_ERROR_UNSUPPORTED ?
			"operation not permitted when stream is capturing: " :
		code == VACCEL_CAPTURE_ERROR_INVALIDATED ?
			"operation failed due to a previous error during capture: " :
		code == VACCEL_CAPTURE_ERROR_UNJOINED ? "capturing stream has unjoined work: " :
							"";

	throw AcceleratorError({ __func__, __FILE__, __LINE__ }, code,
			       str("vaccel error: ", words, vaccel_last_error()));
}

[[noreturn]] C10_NOINLINE inline void throw_error(int status)
{
	if (status == -EINTR && detail::interruption)
		std::rethrow_exception(std::exchange(detail::interruption, nullptr));
	if (status == -EILSEQ)
		throw_capture_error();
	TORCH_CHECK_WITH(OutOfMemoryError, status != -ENOMEM, out_of_memory(), vaccel_last_error());
	TORCH_CHECK(status != -ECHILD,
		    "Cannot use vaccel in a process forked from one that has used it. To use "
		    "vaccel with multiprocessing, use the 'spawn' start method.");
	throw AcceleratorError({ __func__, __FILE__, __LINE__ }, -status,
			       str("vaccel error: ", vaccel_last_error()));
}

/* Turn the status of a runtime call into PyTorch's exception for it. */
inline void check(int status)
{
	if (C10_UNLIKELY(status < 0))
		throw_error(status);
}

/* The same for a query, where unfinished work is no error. */
inline bool check_done(int status)
{
	if (status == -EAGAIN)
		return false;
	check(status);
	return true;
}

/* 0 if the runtime cannot be used. */
inline DeviceIndex device_count() noexcept
{
	int count = 0;

	return vaccel_device_count(&count) ? 0 : count;
}

inline DeviceIndex current_device()
{
	int device;

	check(vaccel_get_device(&device));
	return device;
}

/* Wherever a device is asked for, -1 is the current one. */
inline DeviceIndex resolve_device(DeviceIndex device)
{
	return device == -1 ? current_device() : device;
}

inline void set_device(DeviceIndex device)
{
	check(vaccel_set_device(device));
}

inline void device_synchronize(DeviceIndex device = -1)
{
	check(vaccel_device_synchronize(resolve_device(device), VACCEL_FOREVER));
}

inline vaccel_device_info device_info(DeviceIndex device = -1)
{
	vaccel_device_info info = {};

	info.size = sizeof(info);
	check(vaccel_device_get_info(resolve_device(device), &info));
	return info;
}

} // namespace c10::vaccel

namespace at::vaccel {
using namespace c10::vaccel;
}
