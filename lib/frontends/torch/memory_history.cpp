// SPDX-License-Identifier: MIT
/* Who watches device memory: snapshots and their history, the profiler, and the sanitizer. */
#include <deque>
#include <unordered_map>

#include <c10/core/impl/GPUTrace.h>
#include <torch/csrc/profiler/combined_traceback.h>

#include "backend.h"

namespace c10::vaccel {
namespace {

using Traceback = std::shared_ptr<torch::CapturedTraceback>;

/* An allocation, or with a negative size a free. */
struct MemoryEvent {
	int64_t device;
	int64_t address;
	int64_t bytes;
	int64_t stream;
	int64_t microseconds;
	Traceback traceback;
};

struct History {
	std::mutex lock;
	std::atomic<bool> is_on;
	std::atomic<bool> traces_allocations;
	std::atomic<bool> traces_frees;
	size_t capacity = 0;
	std::deque<MemoryEvent> events;
	std::unordered_map<void *, MemoryEvent> live;
};

auto *const history = new History;

void add_to_history(void *address, int64_t bytes, DeviceIndex device)
{
	const bool is_traced = bytes > 0 ? history->traces_allocations : history->traces_frees;
	const auto now = std::chrono::system_clock::now().time_since_epoch();
	const VaccelStream stream = getCurrentVaccelStream(device);
	/* Gathering takes the GIL, so it comes before our lock. */
	MemoryEvent event = {
		device,
		int64_t(address),
		bytes,
		stream.id() ? int64_t(stream.stream()) : 0,
		now / std::chrono::microseconds(1),
		is_traced ? torch::CapturedTraceback::gather(true, true, false) : nullptr,
	};
	const std::lock_guard guard(history->lock);

	if (bytes > 0)
		history->live[address] = event;
	else if (auto allocation = history->live.extract(address))
		event.stream = allocation.mapped().stream;
	history->events.push_back(std::move(event));
	while (history->events.size() > history->capacity)
		history->events.pop_front();
}

void report_change(void *address, int64_t bytes, DeviceIndex device)
{
	vaccel_memory_stats stats = {};

	if (history->is_on)
		add_to_history(address, bytes, device);
	stats.size = sizeof(stats);
	if (memoryProfilingEnabled() && !vaccel_memory_get_stats(device, &stats))
		reportMemoryUsageToProfiler(address, bytes,
					    stats.allocated_bytes.current + std::min(bytes, 0L),
					    stats.reserved_bytes.current,
					    { device_type(), device });
}

void record_history(bool is_on, int64_t capacity, bool traces_allocations, bool traces_frees,
		    bool clear)
{
	const std::lock_guard guard(history->lock);

	history->is_on = is_on;
	history->capacity = capacity;
	history->traces_allocations = traces_allocations;
	history->traces_frees = traces_frees;
	if (clear || !is_on)
		history->events.clear();
	if (!is_on)
		history->live.clear();
}

using Rows = std::vector<std::vector<int64_t>>;

/*
 * The events, or else the live allocations. Each row has the numbers of a MemoryEvent, and then
 * its stack as indices into the other three results: files, functions and lines.
 */
std::tuple<Rows, std::vector<std::string>, std::vector<std::string>, std::vector<int64_t>>
read_history(bool live)
{
	std::vector<MemoryEvent> events;
	std::vector<torch::CapturedTraceback *> tracebacks;
	std::vector<std::string> files, functions;
	std::vector<int64_t> lines;
	Rows rows;

	if (const std::lock_guard guard(history->lock); live)
		for (const auto &[address, event] : history->live)
			events.push_back(event);
	else
		events.assign(history->events.begin(), history->events.end());
	for (const MemoryEvent &event : events)
		if (event.traceback)
			tracebacks.push_back(event.traceback.get());

	const torch::SymbolizedTracebacks symbolized = torch::symbolize(tracebacks);
	auto stack = symbolized.tracebacks.begin();

	for (const MemoryEvent &event : events) {
		rows.push_back({ event.device, event.address, event.bytes, event.stream,
				 event.microseconds });
		if (event.traceback)
			std::ranges::copy(*stack++, std::back_inserter(rows.back()));
	}
	for (const torch::unwind::Frame &frame : symbolized.all_frames) {
		files.push_back(frame.filename);
		functions.push_back(frame.funcname);
		lines.push_back(int64_t(frame.lineno));
	}
	return { rows, files, functions, lines };
}

/* A row for each block: segment, stream, address, bytes, requested bytes, state and pool. */
Rows memory_blocks(int64_t device)
{
	const auto add = [](const vaccel_block_info *block, void *rows) {
		static_cast<Rows *>(rows)->push_back(
			{ int64_t(block->segment), int64_t(block->stream), int64_t(block->base),
			  int64_t(block->bytes), int64_t(block->requested_bytes), block->state,
			  int64_t(block->pool) });
	};
	Rows rows;

	check(vaccel_memory_walk(int(device), add, &rows));
	return rows;
}

} // namespace

void note_allocation(void *address, size_t bytes, DeviceIndex device)
{
	if (C10_UNLIKELY(history->is_on || memoryProfilingEnabled()))
		report_change(address, int64_t(bytes), device);
	if (const auto *sanitizer = c10::impl::GPUTrace::get_trace())
		(*sanitizer)->trace_gpu_memory_allocation(device_type(), uintptr_t(address));
}

void note_free(void *address)
{
	if (C10_UNLIKELY(history->is_on || memoryProfilingEnabled())) {
		vaccel_pointer_info info = {};

		info.size = sizeof(info);
		if (!vaccel_pointer_get_info(address, &info))
			report_change(address, -int64_t(info.bytes), DeviceIndex(info.device));
	}
	if (const auto *sanitizer = c10::impl::GPUTrace::get_trace())
		(*sanitizer)->trace_gpu_memory_deallocation(device_type(), uintptr_t(address));
}

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("record_memory_history", record_history);
	library.def("memory_history_is_on", [] { return bool(history->is_on); });
	library.def("read_memory_history", read_history);
	library.def("memory_blocks", memory_blocks);
}

} // namespace c10::vaccel
