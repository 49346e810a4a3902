// SPDX-License-Identifier: MIT
/* The function that a test runner has called whenever the program makes the host wait. */
#include "wait_hook.h"

vaccel_wait_hook_fn _Atomic vrt_wait_hook;

vaccel_wait_hook_fn vaccel_check_set_wait_hook(vaccel_wait_hook_fn hook)
{
	return atomic_exchange(&vrt_wait_hook, hook);
}

void vrt_call_wait_hook(void)
{
	vaccel_wait_hook_fn hook = vrt_wait_hook;

	if (hook && !vrt_thread.internal_waits)
		hook();
}
