// SPDX-License-Identifier: MIT
/* Events. */
#include <map>
#include <mutex>

#include <vaccel/graph.h>

#include "plugin.h"

namespace vaccel_paddle {
namespace {

/*
 * The events that were last recorded in a capture. The runtime refuses to query or wait for those,
 * but Paddle's allocator queries its own, and Paddle waits for each event once as it destroys it.
 */
class CapturedEvents {
public:
	void record(C_Event event, C_Stream stream)
	{
		std::lock_guard guard(lock_);

		forget(event, 0);
		if (is_capturing(handle(stream)))
			events_[event] = { stream, 0 };
	}

	void destroy(C_Event event)
	{
		std::lock_guard guard(lock_);

		forget(event, 1);
	}

	/* The stream in whose capture the event was recorded, or NULL. */
	C_Stream find(C_Event event, bool is_wait)
	{
		std::lock_guard guard(lock_);
		auto found = events_.find(event);

		if (found == events_.end())
			return nullptr;
		found->second.waits += is_wait && is_capturing(handle(found->second.stream));
		return found->second.stream;
	}

	/* Whether the program itself has waited for one during this capture. */
	bool take_waits()
	{
		std::lock_guard guard(lock_);

		for (auto &[event, record] : events_)
			has_waited_ |= std::exchange(record.waits, 0) > 0;
		return std::exchange(has_waited_, false);
	}

private:
	struct Record {
		C_Stream stream;
		int waits;
	};

	void forget(C_Event event, int paddles_own_waits)
	{
		if (auto node = events_.extract(event))
			has_waited_ |= node.mapped().waits > paddles_own_waits;
	}

	std::mutex lock_;
	std::map<C_Event, Record> events_;
	bool has_waited_ = false;
};

/* Never destroyed, because Paddle destroys events while the process exits. */
CapturedEvents &captured_events = *new CapturedEvents;

/* For the same reasons, a capture lets this thread query and wait for other events. */
struct RelaxedCapture : Setting<vaccel_capture_mode, vaccel_capture_exchange_mode> {
	RelaxedCapture() : Setting(VACCEL_CAPTURE_RELAXED)
	{
	}
};

/* Paddle itself waits on events that it has not recorded, which is worth no warning. */
bool is_unrecorded(C_Event event)
{
	bool recorded;

	return !vaccel_event_is_recorded(handle(event), &recorded) && !recorded;
}

C_Status stream_wait_event(C_Device, C_Stream stream, C_Event event)
{
	Interruptible interruptible;

	if (is_unrecorded(event))
		return C_SUCCESS;
	return check(vaccel_stream_wait_event(handle(stream), handle(event)));
}

C_Status create_event(C_Device, C_Event *event)
{
	Internal internal(true);
	vaccel_event_t created;

	check(vaccel_event_create(0, &created));
	*event = reinterpret_cast<C_Event>(created);
	return C_SUCCESS;
}

C_Status destroy_event(C_Device, C_Event event)
{
	captured_events.destroy(event);
	vaccel_event_destroy(handle(event));
	return C_SUCCESS;
}

C_Status record_event(C_Device, C_Stream stream, C_Event event)
{
	Interruptible interruptible;

	captured_events.record(event, stream);
	note_record(event, stream);
	return check_wait(vaccel_event_record(handle(event), handle(stream)));
}

/* Freeing a tensor asks this, so work that failed counts as over. A wait reports the failure. */
C_Status query_event(C_Device, C_Event event)
{
	RelaxedCapture relaxed;

	if (C_Stream stream = captured_events.find(event, false))
		return is_capturing(handle(stream)) ? C_FAILED : C_SUCCESS;
	return vaccel_event_query(handle(event)) == -EAGAIN ? C_FAILED : C_SUCCESS;
}

C_Status synchronize_event(C_Device, C_Event event)
{
	Interruptible interruptible;
	RelaxedCapture relaxed;

	if (captured_events.find(event, true) || is_unrecorded(event))
		return C_SUCCESS;
	return check_wait(vaccel_event_synchronize(handle(event), VACCEL_FOREVER));
}

} // namespace

void refuse_waits_for_captured_events(C_Stream stream)
{
	if (captured_events.take_waits())
		vaccel_capture_forbid(handle(stream), "An earlier Event.synchronize()");
}

void add_event_hooks(C_DeviceInterface &hooks)
{
	hooks.stream_wait_event = stream_wait_event;
	hooks.create_event = create_event;
	hooks.destroy_event = destroy_event;
	hooks.record_event = record_event;
	hooks.query_event = query_event;
	hooks.synchronize_event = synchronize_event;
}

} // namespace vaccel_paddle
