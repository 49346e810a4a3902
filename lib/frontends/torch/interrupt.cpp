// SPDX-License-Identifier: MIT
/*
 * Ctrl-C during a blocked call. The runtime asks a blocked thread now and then whether to give
 * up. The answer comes from Python, through operators that _interrupt.py defines, so the back
 * end need not link to it.
 *
 * On the main thread, Python runs its signal handlers there and then. In a backward pass the
 * blocked thread is autograd's, and the main thread waits for it, running no handler. So we count
 * SIGINT on its way to Python. If one comes, the pass fails, and the main thread then handles it.
 */
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include <torch/csrc/autograd/graph_task.h>

#include "backend.h"

namespace c10::vaccel {
namespace {

std::atomic<int> signals;
std::atomic<void (*)(int)> python_handler;

/* This thread's latest backward pass, and @signals as it began. */
thread_local int watched_pass = -1;
thread_local int signals_before;

/*
 * Call one of Python's operators, unless Python has begun to exit. An exception means yes. It
 * must not pass through the runtime, so it is kept for throw_error().
 */
bool ask_python(const char *name, Stack stack)
{
	const auto op = Dispatcher::singleton().findSchema({ name, "" });

	if (!op || !op->hasComputedKernelForDispatchKey(DispatchKey::CPU))
		return false;

	/* A signal handler may use PyTorch, and must not inherit the blocked operator's state. */
	const c10::impl::ForceDispatchKeyGuard keys(default_included_set, default_excluded_set);
	const InternalWaits waits(false);

	try {
		op->redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &stack);
		return !stack.empty() && stack[0].toBool();
	} catch (const std::exception &) {
		detail::interruption = std::current_exception();
		return true;
	}
}

bool main_thread_interrupted()
{
	return ask_python("vaccel::_handle_signals", {});
}

bool backward_interrupted()
{
	const int count = signals - signals_before;

	return count && ask_python("vaccel::_ends_backward", { count });
}

void count_signal(int number)
{
	signals++;
	python_handler.load()(number);
}

/*
 * signal.signal() puts Python's handler back, so this is done for each pass. Any other handler
 * that comes later may call ours, and is left alone.
 */
void start_counting_signals()
{
	static std::mutex lock;
	const std::lock_guard guard(lock);
	struct sigaction action;

	sigaction(SIGINT, nullptr, &action);
	if (action.sa_flags & SA_SIGINFO || action.sa_handler == SIG_DFL ||
	    action.sa_handler == SIG_IGN || (python_handler && action.sa_handler != python_handler))
		return;
	python_handler = std::exchange(action.sa_handler, count_signal);
	sigaction(SIGINT, &action, nullptr);
}

} // namespace

void watch_backward_pass()
{
	const int pass = torch::autograd::get_current_graph_task_id();

	if (pass < 0 || std::exchange(watched_pass, pass) == pass || gettid() == getpid())
		return;
	signals_before = signals;
	start_counting_signals();
	vaccel_set_interrupt_check(backward_interrupted);
}

/* For Py_AddPendingCall(), which runs it on the main thread. */
extern "C" C10_EXPORT int vaccel_torch_watch_main_thread(void *)
{
	vaccel_set_interrupt_check(main_thread_interrupted);
	return 0;
}

} // namespace c10::vaccel
