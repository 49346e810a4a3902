// SPDX-License-Identifier: MIT
#include "usage.h"

#include <map>
#include <mutex>

namespace c10::vaccel {
namespace {

struct UsageTable {
	std::mutex lock;
	std::map<std::string, Usage> rows;
};

UsageTable &usage_table()
{
	static auto *const table = new UsageTable;

	return *table;
}

std::atomic<bool> fallback_allowed = true;
thread_local bool inside_operator;

Dict<std::string, int64_t> operator_counts(bool on_cpu, bool reset)
{
	const std::lock_guard guard(usage_table().lock);
	Dict<std::string, int64_t> counts;

	for (auto &[name, usage] : usage_table().rows) {
		std::atomic<int64_t> &counter = on_cpu ? usage.on_cpu : usage.on_device;

		if (const int64_t count = reset ? counter.exchange(0) : counter.load())
			counts.insert(name, count);
	}
	return counts;
}

bool allow_fallback(bool allowed)
{
	return fallback_allowed.exchange(allowed);
}

} // namespace

Usage &Usage::of(const OperatorName &name)
{
	const std::lock_guard guard(usage_table().lock);
	const auto [row, made] = usage_table().rows.try_emplace(toString(name));

	if (made) {
		row->second.name = row->first;
		row->second.wait_rule = wait_rule_of(name);
	}
	return row->second;
}

void Usage::fall_back()
{
	TORCH_CHECK_NOT_IMPLEMENTED(fallback_allowed, name,
				    " would run on the CPU for these arguments, and "
				    "torch.vaccel.allow_fallback(False) or VACCEL_TORCH_FALLBACK=0 "
				    "forbids that.");
	on_cpu.fetch_add(1, std::memory_order_relaxed);
}

Running::Running(const Usage &usage, ArrayRef<IValue> arguments) : outermost_(!inside_operator)
{
	if (!outermost_)
		return;
	/* This may throw, so it comes before anything that must be undone. */
	if (usage.wait_rule)
		wait_.begin(usage.wait_rule(arguments), usage.name);
	inside_operator = true;
	old_label_ = vaccel_set_label(usage.name.c_str());
}

Running::~Running()
{
	if (!outermost_)
		return;
	wait_.end();
	vaccel_set_label(old_label_);
	inside_operator = false;
}

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("operator_counts", operator_counts);
	library.def("allow_fallback", allow_fallback);
}

} // namespace c10::vaccel
