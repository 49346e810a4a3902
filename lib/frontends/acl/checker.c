// SPDX-License-Identifier: MIT
/* What the checker needs to know of ACL, in C and in Python. */
#include <vaccel/check.h>

__attribute__((constructor)) static void register_with_checker(void)
{
	vaccel_check_register("acl", VACCEL_CHECK_NATIVE_FILES, "*/libascendcl.so*");
	vaccel_check_register("acl", VACCEL_CHECK_STREAM_WAIT,
			      "aclrtRecordEvent() and aclrtStreamWaitEvent()");
	vaccel_check_register("acl", VACCEL_CHECK_HOST_WAIT,
			      "aclrtSynchronizeStream() or aclrtSynchronizeEvent()");
	vaccel_check_register("acl", VACCEL_CHECK_STREAM_WAIT_EVENT,
			      "aclrtRecordEvent() and aclrtStreamWaitEvent()");
	vaccel_check_register("acl", VACCEL_CHECK_HOST_WAIT_EVENT,
			      "aclrtRecordEvent() and aclrtSynchronizeEvent()");
	vaccel_check_register("acl", VACCEL_CHECK_AVOID_DOWNLOAD,
			      "use aclrtMemcpyAsync() to memory from aclrtMallocHost(), "
			      "and aclrtSynchronizeEvent() only before reading that");
	vaccel_check_register("acl", VACCEL_CHECK_ONE_THREAD, "");
	vaccel_check_register("acl", VACCEL_CHECK_IN_PYTHON, "pyacl");

	vaccel_check_register("pyacl", VACCEL_CHECK_PYTHON_PACKAGE, "acl/mdl.py");
	vaccel_check_register("pyacl", VACCEL_CHECK_STREAM_WAIT,
			      "acl.rt.record_event() and acl.rt.stream_wait_event()");
	vaccel_check_register("pyacl", VACCEL_CHECK_HOST_WAIT,
			      "acl.rt.synchronize_stream() or acl.rt.synchronize_event()");
	vaccel_check_register("pyacl", VACCEL_CHECK_STREAM_WAIT_EVENT,
			      "acl.rt.record_event() and acl.rt.stream_wait_event()");
	vaccel_check_register("pyacl", VACCEL_CHECK_HOST_WAIT_EVENT,
			      "acl.rt.record_event() and acl.rt.synchronize_event()");
	vaccel_check_register("pyacl", VACCEL_CHECK_AVOID_DOWNLOAD,
			      "use acl.rt.memcpy_async() to memory from acl.rt.malloc_host(), "
			      "and acl.rt.synchronize_event() only before reading that");
	vaccel_check_register("pyacl", VACCEL_CHECK_ONE_THREAD, "");
	/* The package acl calls this library through helpers in vaccelrt. */
	vaccel_check_register(NULL, VACCEL_CHECK_PYTHON_PACKAGE, "vaccelrt/pytest_plugin.py");
}
