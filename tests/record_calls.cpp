// SPDX-License-Identifier: MIT
/*
 * Records which functions of a header-only interface run, for tools/make/uncalled.py. Link this
 * with code that was compiled with -finstrument-functions, and whose symbols are exported. Each
 * function's symbol goes to the file cpp in the directory $VACCEL_TEST_CALLS.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NOT_INSTRUMENTED __attribute__((no_instrument_function))

NOT_INSTRUMENTED static void record(void *function)
{
	const char *directory = getenv("VACCEL_TEST_CALLS");
	char path[4096];
	Dl_info symbol;
	int fd;

	if (!directory || !*directory || !dladdr(function, &symbol) || !symbol.dli_sname)
		return;
	snprintf(path, sizeof(path), "%s/cpp", directory);
	fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
	if (fd >= 0) {
		dprintf(fd, "%s\n", symbol.dli_sname);
		close(fd);
	}
}

extern "C" NOT_INSTRUMENTED void __cyg_profile_func_enter(void *function, void *)
{
	/* A flag for each address. The code of a test is smaller than this, so no two collide. */
	static bool seen[1 << 23];
	bool *flag = &seen[reinterpret_cast<uintptr_t>(function) % sizeof(seen)];

	if (!__atomic_load_n(flag, __ATOMIC_RELAXED) &&
	    !__atomic_exchange_n(flag, true, __ATOMIC_RELAXED))
		record(function);
}
