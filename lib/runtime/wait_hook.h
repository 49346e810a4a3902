/* SPDX-License-Identifier: MIT */
/* See vaccel_check_set_wait_hook(). */
#ifndef VRT_WAIT_HOOK_H
#define VRT_WAIT_HOOK_H

#include <stdatomic.h>
#include <vaccel/check.h>

#include "core.h"

extern vaccel_wait_hook_fn _Atomic vrt_wait_hook;

/* Without the lock. */
void vrt_call_wait_hook(void);

/* Before a wait of the program's. Like the wait itself, it may drop the lock. */
static inline void vrt_announce_wait(void)
{
	if (likely(!vrt_wait_hook))
		return;
	vrt_unlock();
	vrt_call_wait_hook();
	vrt_lock();
}

#endif
