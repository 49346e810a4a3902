// SPDX-License-Identifier: MIT
/*
 * An engine's thread. A process may have hundreds, so each gets a small stack: the usual 8 MiB
 * would use up a limit on address space, and in the kernel the same code runs on 16 KiB.
 */
#include <link.h>
#include <signal.h>

#include "embedded.h"

#define STACK_SIZE (256 << 10)

static int add_thread_locals(struct dl_phdr_info *object, size_t size __always_unused, void *total)
{
	for (unsigned int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)total += object->dlpi_phdr[i].p_memsz +
					    object->dlpi_phdr[i].p_align;
	return 0;
}

int vrt_embedded_start_engine(pthread_t *thread, const char *name, void *(*run)(void *),
			      void *argument)
{
	size_t stack_size = STACK_SIZE;
	pthread_attr_t attributes;
	sigset_t blocked;
	int err;

	/* The C library takes the program's thread-local variables out of each stack. */
	dl_iterate_phdr(add_thread_locals, &stack_size);
	sigfillset(&blocked);
	for (const int *fault = (int[]){ SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, 0 };
	     *fault; fault++)
		sigdelset(&blocked, *fault);

	pthread_attr_init(&attributes);
	errno = 0;
	err = pthread_attr_setstacksize(&attributes, stack_size) ?:
		      pthread_attr_setsigmask_np(&attributes, &blocked);
	err = err ?: pthread_create(thread, &attributes, run, argument);
	/* pthread_create() gives EAGAIN for any shortage, and leaves the cause in errno. */
	if (err && errno == ENOMEM)
		err = ENOMEM;
	pthread_attr_destroy(&attributes);
	if (!err)
		pthread_setname_np(*thread, name);
	return -err;
}
