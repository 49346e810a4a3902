/* SPDX-License-Identifier: MIT */
/*
 * vaccel registers a kernel for each of Paddle's CPU kernels, so that Paddle's own fallback never
 * runs: that one gives every result new memory, which loses an update in place, and draws from the
 * CPU's random generator. A call runs on the device if it can, and otherwise in run_on_cpu().
 *
 * A device kernel is a function of a Call and of exactly the arguments that Paddle's own kernel of
 * that name declares in paddle/phi/kernels/.
 */
#pragma once

#include <paddle/phi/core/kernel_registry.h>

#include "call.h"

namespace vaccel_paddle {

/* What a kernel computes on the device. Its other types go to the CPU. */
enum class Types {
	floats,
	all
};

/* Corrects the places and types of the arguments that do not follow the kernel's own. */
using Adjustment = void (*)(phi::KernelArgsDef &parameters);

void define_device_kernel(const char *name, Types types, phi::KernelFn function, Adjustment adjust);

/* Unpacks a KernelContext. That is slow to compile, so kernels of one signature share it. */
template <typename... Arguments> struct Signature {
	static inline thread_local void (*current)(Call &, Arguments...);

	static void call_current(const phi::CustomContext &context, Arguments... arguments)
	{
		Call call(context);

		current(call, arguments...);
	}

	static phi::KernelFn unpacking(void (*function)(Call &, Arguments...))
	{
		return [function](phi::KernelContext *arguments) {
			current = function;
			PHI_KERNEL(call_current)(arguments);
		};
	}
};

template <typename... Arguments>
void define(const char *name, Types types, void (*function)(Call &, Arguments...),
	    Adjustment adjust = nullptr)
{
	define_device_kernel(name, types, Signature<Arguments...>::unpacking(function), adjust);
}

#define KERNEL(name, types, ...) define(#name, Types::types, __VA_ARGS__)

/* For each floating type. With no CPU kernel to copy the parameters from, @parse gives them. */
void register_device_only(const char *name, phi::KernelArgsParseFn parse, Adjustment adjust,
			  const phi::KernelFn &function);

template <typename... Arguments>
void define_device_only(const char *name, void (*function)(Call &, Arguments...), Adjustment adjust)
{
	using Declared = void (*)(const phi::CustomContext &, Arguments...);

	register_device_only(name, phi::KernelArgsParseFunctor<Declared>::Parse, adjust,
			     Signature<Arguments...>::unpacking(function));
}

#define DEVICE_ONLY_KERNEL(name, ...) define_device_only(#name, name, __VA_ARGS__)

void add_copy_kernels();
void add_elementwise_kernels();
void add_reduction_kernels();
void add_product_kernels();
void add_window_kernels();
void add_norm_kernels();
void add_loss_kernels();
void add_lookup_kernels();
void add_attention_kernels();
void add_optimizer_kernels();
void order_executor_uploads();

/*
 * The function that eager mode calls for a kernel with these @parameters. It packs its arguments
 * into a KernelContext for @function. NULL if a parameter is of a kind that it cannot pack.
 */
void *eager_entry(const phi::KernelArgsDef &parameters, phi::KernelFn function);

} // namespace vaccel_paddle
