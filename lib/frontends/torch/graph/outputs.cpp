// SPDX-License-Identifier: MIT
/*
 * Under the checker: which replay a result of make_graphed_callables() belongs to.
 *
 * Each call returns new tensors over the same memory, so the second call overwrites what the first
 * returned. Such a result gets a storage of its own over those bytes, which remembers the replay.
 * Its views share that storage, and each operator that reads one tells the checker.
 */
#include <vaccel/check.h>

#include "../fallback.h"
#include "graph.h"

namespace c10::vaccel {
namespace {

struct Launch {
	vaccel_graph_t graph = 0;
	uint64_t number = 0;
};

struct MarkedOutput {
	Storage memory;
	Launch launch;
	const void *first_byte;
	vaccel_site_t call;
};

thread_local Launch last_launch;

void delete_mark(void *mark)
{
	delete static_cast<MarkedOutput *>(mark);
}

/* @tensor is a result of this thread's last replay. */
void mark_output(const Tensor &tensor)
{
	if (!last_launch.graph || tensor.device().type() != device_type() || !tensor.numel())
		return;

	const Storage memory = tensor.storage();
	DataPtr data(memory.mutable_data(),
		     new MarkedOutput{ memory, last_launch, tensor.const_data_ptr(),
				       vaccel_check_site() },
		     delete_mark, tensor.device());

	tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(
		Storage({}, memory.nbytes(), std::move(data), device_allocator(), true));
	has_marked_outputs = true;
}

const MarkedOutput *mark_of(const Tensor &tensor)
{
	if (!tensor.has_storage())
		return nullptr;
	return tensor.storage().data_ptr().cast_context<MarkedOutput>(delete_mark);
}

void check_output(const Tensor &tensor)
{
	if (const auto *mark = mark_of(tensor))
		vaccel_check_graph_output(mark->launch.graph, mark->launch.number,
					  mark->first_byte);
}

/* A backward pass may run on a thread with no line of the program, so name the forward call. */
void check_output_in_backward(const Tensor &tensor)
{
	const auto *mark = mark_of(tensor);
	const Scoped<vaccel_site_t, vaccel_check_set_forward_site> forward(mark ? mark->call : 0);

	check_output(tensor);
}

bool checker_is_on()
{
	static const bool is_on = !vaccel_check_pool_take(nullptr, 0);

	return is_on;
}

} // namespace

void note_launch(vaccel_graph_t graph)
{
	vaccel_graph_info info = {};

	info.size = sizeof(info);
	if (checker_is_on() && !vaccel_graph_get_info(graph, &info))
		last_launch = { graph, info.launches };
}

void check_marked_outputs(const FunctionSchema &schema, ArrayRef<IValue> arguments)
{
	for (size_t i = 0; i < arguments.size(); i++)
		if (is_read(schema, arguments, i))
			for_each_tensor(arguments[i], check_output);
}

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("checker_is_on", checker_is_on);
	library.def("mark_graph_output", mark_output);
	library.def("check_graph_output", check_output_in_backward);
}

} // namespace c10::vaccel
