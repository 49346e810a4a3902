// SPDX-License-Identifier: MIT
/*
 * Device times for Paddle's profiler. While it traces, each operation is queued between two timing
 * events. Paddle gets two records with one number: the host's call, by whose time and thread it
 * finds the operator, and the device's work.
 */
#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <unistd.h>
#include <vector>

#include <paddle/phi/api/profiler/trace_event_collector.h>

#include "plugin.h"

namespace vaccel_paddle {

struct Timed::Span {
	phi::RuntimeTraceEvent call;
	phi::DeviceTraceEvent work;
	vaccel_stream_t stream;
	vaccel_event_t start;
	vaccel_event_t end;
};

namespace {

template <typename Clock> int64_t now()
{
	return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

/* Paddle's times are the wall clock's, and the device's are CLOCK_MONOTONIC's. */
using WallClock = std::chrono::system_clock;

class Recording {
public:
	std::atomic<bool> is_on;

	void add(const Timed::Span &span)
	{
		std::lock_guard guard(lock_);

		queued_.push_back(span);
		/* So that a long profile holds few events. */
		while (!queued_.empty() && vaccel_event_query(queued_.front().end) != -EAGAIN)
			retire_oldest();
	}

	/* Paddle has waited for the devices. With no @collector, the records are dropped. */
	void hand_over(phi::TraceEventCollector *collector)
	{
		std::lock_guard guard(lock_);
		Internal internal(true);

		while (!queued_.empty())
			retire_oldest();
		for (Timed::Span &span : std::exchange(done_, {})) {
			if (!collector)
				break;
			collector->AddRuntimeEvent(std::move(span.call));
			collector->AddDeviceEvent(std::move(span.work));
		}
	}

	uint32_t next_number()
	{
		return ++numbers_;
	}

private:
	/* Work that failed, or has not run, has no times and is left out. */
	void retire_oldest()
	{
		Timed::Span &span = queued_.front();
		int64_t start, end;

		if (!vaccel_event_get_time(span.start, &start) &&
		    !vaccel_event_get_time(span.end, &end)) {
			span.work.start_ns = start + clock_offset_;
			span.work.end_ns = end + clock_offset_;
			done_.push_back(span);
		}
		vaccel_event_destroy(span.start);
		vaccel_event_destroy(span.end);
		queued_.pop_front();
	}

	const int64_t clock_offset_ = now<WallClock>() - now<std::chrono::steady_clock>();
	std::atomic<uint32_t> numbers_;
	std::mutex lock_;
	std::deque<Timed::Span> queued_;
	std::vector<Timed::Span> done_;
};

/* Never destroyed, because Paddle's threads may run kernels while the process exits. */
Recording &recording = *new Recording();

/* Paddle traces every plug-in, even in a CPU program, so none of these opens a device. */
C_Status attach_profiler(C_Profiler, void **data)
{
	*data = &recording;
	return C_SUCCESS;
}

template <bool on> C_Status set_tracing(C_Profiler, void *)
{
	recording.is_on = on;
	return C_SUCCESS;
}

C_Status discard_trace(C_Profiler, void *)
{
	recording.is_on = false;
	recording.hand_over(nullptr);
	return C_SUCCESS;
}

C_Status collect_trace(C_Profiler profiler, uint64_t, void *)
{
	recording.hand_over(reinterpret_cast<phi::TraceEventCollector *>(profiler));
	return C_SUCCESS;
}

void describe(phi::DeviceTraceEvent &work, Timed::Kind kind, size_t bytes)
{
	if (kind == Timed::Kind::kernel) {
		work.type = phi::TracerEventType::Kernel;
		work.kernel_info = { 1, 1, 1, 1, 1, 1 };
	} else if (kind == Timed::Kind::copy) {
		work.type = phi::TracerEventType::Memcpy;
		work.memcpy_info = { bytes };
	} else {
		work.type = phi::TracerEventType::Memset;
		work.memset_info = { bytes };
	}
}

} // namespace

/* If the stream has failed, so does the operation, which reports it. */
Timed::Timed(vaccel_stream_t stream, Kind kind, size_t bytes)
{
	if (!recording.is_on || is_capturing(stream))
		return;

	vaccel_stream_info info = { sizeof(info) };
	const char *label = vaccel_set_label(nullptr);
	Internal internal(true);

	vaccel_set_label(label);
	if (vaccel_stream_get_info(stream, &info))
		return;
	span_ = new Span();
	span_->stream = stream;
	span_->call.name = kind == Kind::kernel ? "vaccel_launch" :
			   kind == Kind::copy	? "vaccel_copy_async" :
						  "vaccel_fill_async";
	span_->call.start_ns = now<WallClock>();
	span_->call.process_id = getpid();
	span_->call.thread_id = gettid();
	span_->call.correlation_id = span_->work.correlation_id = recording.next_number();
	span_->work.name = label ? label : span_->call.name;
	span_->work.device_id = info.device;
	span_->work.stream_id = info.id;
	describe(span_->work, kind, bytes);
	vaccel_event_create(VACCEL_EVENT_TIMING, &span_->start);
	vaccel_event_create(VACCEL_EVENT_TIMING, &span_->end);
	vaccel_event_record(span_->start, stream);
}

Timed::~Timed()
{
	if (!span_)
		return;

	Internal internal(true);

	vaccel_event_record(span_->end, span_->stream);
	span_->call.end_ns = now<WallClock>();
	recording.add(*span_);
	delete span_;
}

void add_profiler_hooks(C_DeviceInterface &hooks)
{
	hooks.profiler_initialize = attach_profiler;
	hooks.profiler_finalize = discard_trace;
	hooks.profiler_prepare_tracing = discard_trace;
	hooks.profiler_start_tracing = set_tracing<true>;
	hooks.profiler_stop_tracing = set_tracing<false>;
	hooks.profiler_collect_trace_data = collect_trace;
}

} // namespace vaccel_paddle
