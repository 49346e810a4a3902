/* SPDX-License-Identifier: MIT */
/*
 * The calls that make the host wait on a card. They are not those that wait here: an operator that
 * runs on the CPU always does, unknown to the program. So each is known by its name and arguments.
 */
#pragma once

#include <vaccel/check.h>

#include "backend.h"

namespace c10::vaccel {

/* Why a call with these arguments would wait, or VACCEL_WAIT_UNSTATED if it would not. */
using WaitRule = vaccel_wait_reason (*)(ArrayRef<IValue> arguments);

/* Null for an operator that never waits. */
WaitRule wait_rule_of(const OperatorName &name);

/* Warn or throw, if set_sync_debug_mode() has asked for that. */
void debug_synchronization();

/* For the length of an operator that would wait: tells the debug mode, and then the checker. */
class CardWait {
public:
	/* A capture refuses the operator, which is called @name. */
	void begin(vaccel_wait_reason reason, const std::string &name);

	void end()
	{
		reason_.reset();
	}

private:
	std::optional<Scoped<vaccel_wait_reason, vaccel_check_set_wait_reason>> reason_;
};

} // namespace c10::vaccel
