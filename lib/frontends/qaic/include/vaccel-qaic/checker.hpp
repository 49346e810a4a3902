/* SPDX-License-Identifier: MIT */
/* What the checker needs to know of this interface. */
#ifndef VACCEL_QAIC_CHECKER_HPP
#define VACCEL_QAIC_CHECKER_HPP

#include <vaccel/check.h>

namespace qaic::rt::detail {

/* Initialized when a program or library that includes this header is loaded. */
inline const bool registeredWithChecker = [] {
	const char *wait = "getCompletedId() or waitForCompletion()";

	vaccel_check_register("qaic", VACCEL_CHECK_NATIVE_FILES, "*/QAicApi*.hpp");
	vaccel_check_register("qaic", VACCEL_CHECK_NATIVE_FILES, "*/vaccel-qaic/*.hpp");
	vaccel_check_register("qaic", VACCEL_CHECK_HOST_WAIT, wait);
	vaccel_check_register("qaic", VACCEL_CHECK_INFERENCE_WAIT, wait);
	return true;
}();

} // namespace qaic::rt::detail

#endif
