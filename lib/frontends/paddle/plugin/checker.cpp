// SPDX-License-Identifier: MIT
/*
 * What the checker needs to know of Paddle. No label is registered as reading its arguments, since
 * Paddle copies whole tensors to the CPU whatever an operator needs of them.
 */
#include <initializer_list>
#include <vaccel/check.h>

__attribute__((constructor)) static void register_with_checker()
{
	for (const char *files : { "*/libphi*.so", "*/lib*paddle*.so*", "*/vaccel/paddle/*.so" })
		vaccel_check_register("paddle", VACCEL_CHECK_NATIVE_FILES, files);
	for (const char *package : { "paddle/base/libpaddle.so", "vaccelrt/pytest_plugin.py" })
		vaccel_check_register(nullptr, VACCEL_CHECK_PYTHON_PACKAGE, package);
	vaccel_check_register("paddle", VACCEL_CHECK_STREAM_WAIT,
			      "Stream.wait_stream() or Stream.wait_event()");
	vaccel_check_register("paddle", VACCEL_CHECK_HOST_WAIT,
			      "Stream.synchronize() or Event.synchronize()");
	vaccel_check_register("paddle", VACCEL_CHECK_STREAM_WAIT_EVENT,
			      "Event.record() and Stream.wait_event()");
	vaccel_check_register("paddle", VACCEL_CHECK_HOST_WAIT_EVENT,
			      "Event.record() and Event.synchronize()");
	vaccel_check_register("paddle", VACCEL_CHECK_AVOID_DOWNLOAD,
			      "keep the values in a tensor, choose with paddle.where(), "
			      "and call numpy() or item() less often");
	/* Paddle's C++ waits through the same hooks as paddle.device does. */
	vaccel_check_register("paddle", VACCEL_CHECK_WRAPS_WAITS, "");
}
