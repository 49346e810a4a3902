// SPDX-License-Identifier: MIT
/* What the checker needs to know of the package vaccelrt. */
#include <vaccel/check.h>

__attribute__((constructor)) static void register_with_checker(void)
{
	/* A call from Python that came through no other front end is this one's. */
	vaccel_check_register(NULL, VACCEL_CHECK_IN_PYTHON, "vaccelrt");
	vaccel_check_register("vaccelrt", VACCEL_CHECK_STREAM_WAIT,
			      "Stream.wait_stream() or Stream.wait_event()");
	vaccel_check_register("vaccelrt", VACCEL_CHECK_HOST_WAIT,
			      "Stream.synchronize() or Event.synchronize()");
	vaccel_check_register("vaccelrt", VACCEL_CHECK_STREAM_WAIT_EVENT,
			      "Event.record() and Stream.wait_event()");
	vaccel_check_register("vaccelrt", VACCEL_CHECK_HOST_WAIT_EVENT,
			      "Event.record() and Event.synchronize()");
	vaccel_check_register("vaccelrt", VACCEL_CHECK_RECORD_STREAM, "record_stream()");

	/* Other front ends keep Python in this package too, so its frames choose no advice. */
	vaccel_check_register(NULL, VACCEL_CHECK_PYTHON_PACKAGE, "vaccelrt/pytest_plugin.py");
	/* These call a tensor's DLPack methods, whether or not their back ends are loaded. */
	vaccel_check_register(NULL, VACCEL_CHECK_PYTHON_PACKAGE, "torch/torch_version.py");
	vaccel_check_register(NULL, VACCEL_CHECK_PYTHON_PACKAGE, "paddle/base/libpaddle.so");
}
