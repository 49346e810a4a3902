// SPDX-License-Identifier: MIT
#include "thread.h"

#include <signal.h>

#include "shim/base.h"

int vrt_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	static const int faults[] = { SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP };
	pthread_attr_t attributes;
	sigset_t blocked;
	int err;

	/* Blocking a fault would only take the crash away from the program's handler. */
	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);

	pthread_attr_init(&attributes);
	err = pthread_attr_setsigmask_np(&attributes, &blocked);
	if (!err)
		err = pthread_create(thread, &attributes, run, argument);
	pthread_attr_destroy(&attributes);
	if (!err)
		pthread_setname_np(*thread, name);
	return -err;
}
