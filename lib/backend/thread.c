// SPDX-License-Identifier: MIT
#include "thread.h"

#include <errno.h>
#include <link.h>
#include <signal.h>

#include "device/base.h"

static int add_thread_locals(struct dl_phdr_info *object, size_t size __always_unused, void *total)
{
	for (unsigned int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)total += object->dlpi_phdr[i].p_memsz +
					    object->dlpi_phdr[i].p_align;
	return 0;
}

int vrt_thread_start(pthread_t *thread, const char *name, size_t stack_size, void *(*run)(void *),
		     void *argument)
{
	static const int faults[] = { SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP };
	pthread_attr_t attributes;
	sigset_t blocked;
	int err;

	/*
	 * Block all signals but faults: a blocked fault would bypass the program's crash handler.
	 */
	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);

	pthread_attr_init(&attributes);
	err = pthread_attr_setsigmask_np(&attributes, &blocked);
	if (!err && stack_size != VRT_USUAL_STACK) {
		/* The C library takes the program's thread-local variables out of each stack. */
		dl_iterate_phdr(add_thread_locals, &stack_size);
		err = pthread_attr_setstacksize(&attributes, stack_size);
	}
	errno = 0;
	if (!err)
		err = pthread_create(thread, &attributes, run, argument);
	/* pthread_create() gives EAGAIN for any shortage, and leaves the cause in errno. */
	if (err && errno == ENOMEM)
		err = ENOMEM;
	pthread_attr_destroy(&attributes);
	if (!err)
		pthread_setname_np(*thread, name);
	return -err;
}
