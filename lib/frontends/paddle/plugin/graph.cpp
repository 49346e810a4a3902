// SPDX-License-Identifier: MIT
/*
 * Graphs, for paddle.device.cuda.graphs. Paddle gives each graph a memory pool of its own. A graph
 * of the runtime is ready to launch, so it serves as Paddle's executable graph too.
 */

#include <paddle/phi/backends/custom/cuda_graph.h>
#include <vaccel/graph.h>

#include "plugin.h"

namespace vaccel_paddle {
namespace {

static_assert(int{ C_StreamCaptureModeThreadLocal } == VACCEL_CAPTURE_THREAD_LOCAL &&
	      int{ C_StreamCaptureModeRelaxed } == VACCEL_CAPTURE_RELAXED &&
	      int{ C_StreamCaptureStatusActive } == VACCEL_CAPTURE_ACTIVE &&
	      int{ C_StreamCaptureStatusInvalidated } == VACCEL_CAPTURE_INVALIDATED);

/*
 * A stream_guard() in a capture leaves Paddle allocating from the graph's pool, even once that is
 * gone. So the capture's end restores this. Paddle makes one capture at a time.
 */
const phi::Allocator *allocator_before_capture;

phi::DeviceContext &paddles_context(C_Device device)
{
	return *phi::DeviceContextPool::Instance().Get(phi::CustomPlace(device_type, device->id));
}

C_Status begin_capture(C_Device device, C_Stream stream, C_StreamCaptureMode mode)
{
	vaccel_capture_options options = { sizeof(options), mode };

	allocator_before_capture = &paddles_context(device).GetAllocator();
	return check(vaccel_capture_begin(handle(stream), &options));
}

/*
 * After an exception from here, Paddle would be capturing for ever. So a failed capture first ends
 * once more, with no graph, and the program can go on.
 */
C_Status end_capture(C_Device device, C_Stream stream, C_CudaGraph *graph)
{
	static thread_local bool is_giving_up;
	vaccel_graph_t captured = 0;

	paddles_context(device).SetAllocator(allocator_before_capture);
	if (!std::exchange(is_giving_up, false)) {
		refuse_waits_for_captured_events(stream);
		try {
			check(vaccel_capture_end(handle(stream), &captured));
		} catch (...) {
			is_giving_up = true;
			phi::backends::gpu::CUDAGraph::EndCapture();
			throw;
		}
	}
	*graph = reinterpret_cast<C_CudaGraph>(captured);
	return C_SUCCESS;
}

C_Status get_capture_info(C_Device, C_Stream stream, C_StreamCaptureStatus *status,
			  unsigned long long *id, C_CudaGraph *graph, C_CudaGraphNode *dependencies,
			  void **, size_t *dependency_count)
{
	vaccel_capture_info info = { sizeof(info) };

	if (graph || dependencies || dependency_count)
		PADDLE_THROW(common::errors::Unimplemented(
			"vaccel does not show the graph or the nodes of an unfinished capture."));
	check(vaccel_capture_get_info(handle(stream), &info));
	*status = static_cast<C_StreamCaptureStatus>(info.status);
	if (id)
		*id = info.id;
	return C_SUCCESS;
}

C_Status exchange_mode(C_StreamCaptureMode *mode)
{
	*mode = static_cast<C_StreamCaptureMode>(
		vaccel_capture_exchange_mode(static_cast<vaccel_capture_mode>(*mode)));
	return C_SUCCESS;
}

C_Status count_nodes(C_CudaGraph graph, C_CudaGraphNode *nodes, size_t *count)
{
	vaccel_graph_info info = { sizeof(info) };

	if (nodes)
		PADDLE_THROW(common::errors::Unimplemented(
			"vaccel counts a graph's nodes, but does not list them."));
	if (graph)
		check(vaccel_graph_get_info(handle(graph), &info));
	*count = info.nodes;
	return C_SUCCESS;
}

C_Status instantiate(C_GraphExec *executable, C_CudaGraph *graph, void **, char *, size_t)
{
	*executable = reinterpret_cast<C_GraphExec>(*graph);
	return C_SUCCESS;
}

/* A card changes its kernels' seeds before each replay. Ours draw their numbers as they run. */
C_Status get_parameter_setters(C_CudaGraph, C_GraphHookManager *setters)
{
	*setters = {};
	return C_SUCCESS;
}

C_Status launch(C_Device, C_GraphExec graph, C_Stream stream)
{
	Label label("paddle::graph");
	Interruptible interruptible;
	Timed timed(handle(stream));

	return check(vaccel_graph_launch(handle(graph), handle(stream)));
}

/*
 * Paddle destroys both forms of a graph together, and the second time the handle is stale. The
 * replays must be over, since at the program's end it then unloads the kernels that they run.
 */
template <typename Graph> C_Status destroy_graph(Graph graph)
{
	vaccel_graph_info info = { sizeof(info) };
	Internal internal(true);
	Interruptible interruptible;

	if (vaccel_graph_get_info(handle(graph), &info))
		return C_SUCCESS;
	if (info.launches && !vaccel_capture_count())
		vaccel_device_synchronize(info.device, VACCEL_FOREVER);
	vaccel_graph_destroy(handle(graph));
	return C_SUCCESS;
}

C_Status dump(C_CudaGraph graph, const char *path, unsigned int)
{
	return check(vaccel_graph_dump(handle(graph), path));
}

/* Paddle wants BLAS handles before it captures. Products need none here, so any address does. */
template <typename Handle, typename... Stream>
C_Status create_blas_handle(C_Device device, Handle *blas, Stream...)
{
	*blas = reinterpret_cast<Handle>(device);
	return C_SUCCESS;
}

template <typename... Arguments> C_Status ignore_blas_handle(C_Device, Arguments...)
{
	return C_SUCCESS;
}

} // namespace

bool is_capturing(vaccel_stream_t stream)
{
	vaccel_capture_info info = { sizeof(info) };

	return vaccel_capture_count() && !vaccel_capture_get_info(stream, &info) && info.status;
}

void add_graph_hooks(C_DeviceInterface &hooks)
{
	hooks.cuda_stream_begin_capture = begin_capture;
	hooks.cuda_stream_end_captrue = end_capture;
	hooks.cuda_stream_capture_info = get_capture_info;
	hooks.cuda_thread_exchange_stream_capthure_mode = exchange_mode;
	hooks.cuda_graph_get_nodes = count_nodes;
	hooks.cuda_graph_instantiate = instantiate;
	hooks.get_parameter_setter_for_exec_graph = get_parameter_setters;
	hooks.cuda_graph_launch = launch;
	hooks.cuda_graph_destroy = destroy_graph;
	hooks.cuda_graph_exec_destroy = destroy_graph;
	hooks.cuda_graph_debug_dot_print = dump;
	hooks.init_blas_handle = create_blas_handle;
	hooks.init_blaslt_handle = create_blas_handle;
	hooks.blas_set_math_mode = ignore_blas_handle;
	hooks.destroy_blas_handle = ignore_blas_handle;
	hooks.destroy_blaslt_handle = ignore_blas_handle;
}

} // namespace vaccel_paddle
