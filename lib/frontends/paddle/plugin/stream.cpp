// SPDX-License-Identifier: MIT
/* Streams and callbacks. */
#include <memory>

#include <paddle/common/flags.h>
#include <paddle/phi/backends/context_pool.h>
#include <paddle/phi/backends/custom/custom_context.h>

#include "plugin.h"

COMMON_DECLARE_bool(enable_pir_in_executor_trace_run);

namespace vaccel_paddle {
namespace {

C_Status create_stream(C_Device device, C_Stream *stream)
{
	Internal internal(true);
	vaccel_stream_t created;

	check(vaccel_stream_create(context_of(device->id), nullptr, &created));
	*stream = reinterpret_cast<C_Stream>(created);
	show_pieces(device, *stream);
	/* The program uses vaccel, so run static programs on the caller's thread, which gets Ctrl-C. */
	FLAGS_enable_pir_in_executor_trace_run = true;
	return C_SUCCESS;
}

C_Status destroy_stream(C_Device, C_Stream stream)
{
	Interruptible interruptible;

	vaccel_stream_destroy(handle(stream));
	return C_SUCCESS;
}

C_Status query_stream(C_Device, C_Stream stream)
{
	int status = vaccel_stream_query(handle(stream));

	return status == -EAGAIN ? C_FAILED : check(status);
}

C_Status synchronize_stream(C_Device, C_Stream stream)
{
	Interruptible interruptible;

	return check_wait(vaccel_stream_synchronize(handle(stream), VACCEL_FOREVER));
}

struct Callback {
	C_Device_st device;
	C_Stream stream;
	C_Callback function;
	void *data;
};

void run_callback(void *data, int status)
{
	std::unique_ptr<Callback> callback(static_cast<Callback *>(data));
	C_Status result = status ? C_FAILED : C_SUCCESS;

	callback->function(&callback->device, callback->stream, callback->data, &result);
}

C_Status stream_add_callback(C_Device device, C_Stream stream, C_Callback function, void *data)
{
	auto *callback = new Callback{ *device, stream, function, data };
	int status = vaccel_stream_add_callback(handle(stream), run_callback, callback, 0);

	if (status)
		delete callback;
	return check(status);
}

} // namespace

C_Stream current_stream(int device)
{
	phi::CustomPlace place(device_type, device);
	auto *context = phi::DeviceContextPool::Instance().Get(place);

	return static_cast<C_Stream>(static_cast<phi::CustomContext *>(context)->stream());
}

void add_stream_hooks(C_DeviceInterface &hooks)
{
	hooks.create_stream = create_stream;
	hooks.destroy_stream = destroy_stream;
	hooks.query_stream = query_stream;
	hooks.synchronize_stream = synchronize_stream;
	hooks.stream_add_callback = stream_add_callback;
}

} // namespace vaccel_paddle
