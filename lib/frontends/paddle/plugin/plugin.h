/* SPDX-License-Identifier: MIT */
/* What the files of the plug-in need from each other. */
#pragma once

#include <paddle/phi/backends/device_ext.h>
#include <vaccel/runtime.h>

namespace vaccel_paddle {

constexpr char device_type[] = "vaccel";

/*
 * Throws the runtime's last error if @status is a failure. Paddle would throw for a failed
 * C_Status too, but without the cause. Hooks that it calls from destructors never fail.
 */
C_Status check(int status);

/*
 * The same for a wait, which Paddle may make from a destructor. So Ctrl-C ends it with no C++
 * exception, and Python raises KeyboardInterrupt as soon as Paddle returns.
 */
C_Status check_wait(int status);

/* Paddle's streams and events are the runtime's handles. */
inline uint64_t handle(const void *object)
{
	return reinterpret_cast<uintptr_t>(object);
}

/* Sets a property of the thread for a scope. */
template <typename Value, Value (*set)(Value)> class Setting {
public:
	explicit Setting(Value value) : old_(set(value))
	{
	}

	Setting(const Setting &) = delete;

	~Setting()
	{
		set(old_);
	}

private:
	Value old_;
};

/* Names the work that is queued. */
using Label = Setting<const char *, vaccel_set_label>;

/* Marks what Paddle does by itself: it is no leak, and may copy bytes that were never written. */
using Internal = Setting<bool, vaccel_set_internal_waits>;

/* Runs Python's signal handlers, and says whether one raised. The loader supplies it. */
extern "C" __attribute__((visibility("default"))) vaccel_interrupt_fn vaccel_paddle_interrupted;

/* Lets Ctrl-C end the calls that block. */
struct Interruptible : Setting<vaccel_interrupt_fn, vaccel_set_interrupt_check> {
	Interruptible() : Setting(vaccel_paddle_interrupted)
	{
	}
};

/* While Paddle's profiler traces, times the work that a scope queues on a stream, under its label. */
class Timed {
public:
	enum class Kind {
		kernel,
		copy,
		fill
	};
	struct Span;

	explicit Timed(vaccel_stream_t stream, Kind kind = Kind::kernel, size_t bytes = 0);
	Timed(const Timed &) = delete;
	~Timed();

private:
	Span *span_ = nullptr;
};

/* As Paddle has set it. Nearly every hook is told its device, and needs no current one. */
extern thread_local int current_device;

vaccel_device_info device_info(C_Device device);
C_Stream current_stream(int device);

/* The context in which Paddle works on a device. The first call opens the device. */
vaccel_context_t context_of(int device);

bool is_capturing(vaccel_stream_t stream);

/* Invalidates the capture if the program has waited on the host for one of its events. */
void refuse_waits_for_captured_events(C_Stream stream);

/* Inside a group of collectives, has the event recorded again at its end. */
void note_record(C_Event event, C_Stream stream);

/* If the checker is on, let it see the tensors that are allocated for a new stream. */
void show_pieces(C_Device device, C_Stream stream);

void add_stream_hooks(C_DeviceInterface &hooks);
void add_event_hooks(C_DeviceInterface &hooks);
void add_memory_hooks(C_DeviceInterface &hooks);
void add_property_hooks(C_DeviceInterface &hooks);
void add_collective_hooks(C_DeviceInterface &hooks);
void add_graph_hooks(C_DeviceInterface &hooks);
void add_profiler_hooks(C_DeviceInterface &hooks);
void add_kernels();

/* y = alpha * x + beta * y, with which Paddle accumulates gradients. */
C_Status axpby(C_Device device, C_Stream stream, C_DataType type, size_t count, float alpha,
	       void *x, float beta, void *y);

} // namespace vaccel_paddle
