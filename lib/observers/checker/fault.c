// SPDX-License-Identifier: MIT
/* The handler for the pages that the checker protects. Other faults go to the one before it. */
#include <signal.h>

#include "shadow.h"

static struct sigaction previous_action;

static bool is_known_store(const ucontext_t *context __maybe_unused)
{
#ifdef __x86_64__
	return context->uc_mcontext.gregs[REG_ERR] & 2;
#else
	return false;
#endif
}

static void chain(int signal, siginfo_t *info, void *context)
{
	static __thread bool chaining;
	struct sigaction action = previous_action;

	/* A handler that raises the signal again would come back here for ever. */
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
	    (chaining && info->si_code <= 0)) {
		sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
		raise(signal);
		return;
	}
	if (action.sa_flags & SA_RESETHAND)
		previous_action = (struct sigaction){ .sa_handler = SIG_DFL };
	chaining = true;
	if (action.sa_flags & SA_SIGINFO)
		action.sa_sigaction(signal, info, context);
	else
		action.sa_handler(signal);
	chaining = false;
}

/*
 * Our faults are synchronous, and never inside the allocator or stdio, so this may
 * use both. Another thread may have lifted the protection since the fault, so one
 * that is not ours gets a second try.
 */
static void on_fault(int signal, siginfo_t *info, void *context)
{
	static __thread uint64_t retried;
	uint64_t addr = (uintptr_t)info->si_addr;
	bool was_locked = vrt_thread.locked, resume = false;
	int saved_errno = errno;

	if (info->si_code == SEGV_ACCERR) {
		bool store = is_known_store(context), caught;

		if (!was_locked)
			vrt_lock();
		caught = vck_catch_touch(addr, store) || vck_catch_user_buffer_touch(addr, store);
		resume = caught || retried != addr;
		retried = caught ? 0 : addr;
		if (!was_locked)
			vrt_unlock();
	}
	errno = saved_errno;
	if (!resume)
		chain(signal, info, context);
}

/* A handler installed since, such as Python's faulthandler, would take our faults for crashes. */
void vck_take_faults(void)
{
	struct sigaction ours = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER };
	struct sigaction old;

	if (!sigaction(SIGSEGV, &ours, &old) && old.sa_sigaction != on_fault)
		previous_action = old;
}
