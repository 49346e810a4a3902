/* SPDX-License-Identifier: MIT */
/* Which operators ran where, and under what name their work is queued. */
#pragma once

#include <atomic>
#include <string>

#include "card_waits.h"

namespace c10::vaccel {

/* One for each operator overload, never freed. */
struct Usage {
	static Usage &of(const OperatorName &name);

	/* Count a call that goes to the CPU, or refuse it if the user has asked for that. */
	void fall_back();

	std::string name;
	WaitRule wait_rule;
	std::atomic<int64_t> on_device;
	std::atomic<int64_t> on_cpu;
};

/*
 * An operator in progress on this thread. The operators that it calls in turn are
 * its own business: they keep its label, their waits are its own, and autocast leaves them alone.
 */
class Running {
public:
	/* An operator that has a wait rule must be given its @arguments. */
	explicit Running(const Usage &usage, ArrayRef<IValue> arguments = {});
	Running(const Running &) = delete;
	~Running();

	bool outermost() const
	{
		return outermost_;
	}

private:
	c10::impl::ExcludeDispatchKeyGuard no_autocast_{ autocast_dispatch_keyset };
	bool outermost_;
	const char *old_label_ = nullptr;
	CardWait wait_;
};

} // namespace c10::vaccel
