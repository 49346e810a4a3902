// SPDX-License-Identifier: MIT
#include "corpus.h"

#define SIZE 16384
#define STREAM_WAIT "vaccel_stream_wait_event()"
#define HOST_WAIT "vaccel_event_synchronize()"

static char *zeros(void)
{
	char *memory = device_memory(SIZE);

	OK(vaccel_fill(memory, 0, 1, SIZE));
	return memory;
}

RACE(read_after_write, "race", STREAM_WAIT)
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	char *x = zeros(), *y = zeros();

	FIRST, OK(vaccel_fill_async(a, x, 1, 1, SIZE));
	if (fixed)
		OK(vaccel_stream_wait_stream(b, a));
	LAST, OK(vaccel_copy_async(b, y, x, SIZE));
}

RACE(write_after_read, "race", STREAM_WAIT)
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	char *x = zeros(), *y = zeros();

	FIRST, OK(vaccel_copy_async(a, y, x, SIZE));
	if (fixed)
		finish(a);
	LAST, OK(vaccel_fill_async(b, x, 1, 1, SIZE));
}

RACE(one_byte_in_common, "race", STREAM_WAIT)
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	char *x = zeros();

	FIRST, OK(vaccel_fill_async(a, x, 1, 1, fixed ? 100 : 101));
	LAST, OK(vaccel_fill_async(b, x + 100, 2, 1, 100));
}

RACE(event_recorded_too_early, "race", STREAM_WAIT)
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	vaccel_event_t done = record(a);
	char *x = zeros();

	FIRST, OK(vaccel_fill_async(a, x, 1, 1, SIZE));
	if (fixed)
		OK(vaccel_event_record(done, a));
	OK(vaccel_stream_wait_event(b, done));
	LAST, OK(vaccel_fill_async(b, x, 2, 1, SIZE));
}

RACE(broken_chain_of_three, "race", STREAM_WAIT)
{
	vaccel_stream_t a = new_stream(), b = new_stream(), c = new_stream();
	char *x = zeros();

	FIRST, OK(vaccel_fill_async(a, x, 1, 1, SIZE));
	OK(fixed ? vaccel_stream_wait_stream(b, a) : vaccel_stream_wait_stream(a, b));
	OK(vaccel_stream_wait_stream(c, b));
	LAST, OK(vaccel_fill_async(c, x, 2, 1, SIZE));
}

RACE(two_devices, "race", "of device 1 wait for")
{
	vaccel_stream_t a = new_stream(), b = stream_in(default_context(1));
	void *x = zeros(), *y;

	OK(vaccel_malloc(default_context(1), SIZE, 0, &y));
	FIRST, OK(vaccel_fill_async(a, x, 1, 1, SIZE));
	if (fixed)
		OK(vaccel_stream_wait_stream(b, a));
	LAST, OK(vaccel_copy_async(b, y, x, SIZE));
}

RACE(blocking_copy_orders_nothing, "race", HOST_WAIT)
{
	vaccel_stream_t a = new_stream();
	char *x = zeros(), result[4];

	FIRST, OK(vaccel_fill_async(a, x, 1, 1, SIZE));
	if (fixed)
		OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	LAST, OK(vaccel_copy(result, x, sizeof(result)));
}

RACE(destroying_a_stream_orders_nothing, "race", STREAM_WAIT)
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	char *x = zeros();

	FIRST, OK(vaccel_fill_async(a, x, 1, 1, SIZE));
	OK(vaccel_stream_destroy(a));
	if (fixed)
		OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	LAST, OK(vaccel_fill_async(b, x, 2, 1, SIZE));
}

static void wait_unobserved(vaccel_stream_t stream)
{
	vaccel_set_internal_waits(true);
	finish(stream);
	vaccel_set_internal_waits(false);
}

RACE(store_after_the_upload_happened_to_end, "host-race", HOST_WAIT)
{
	volatile char *host = pinned_memory(SIZE);
	vaccel_stream_t a = new_stream();

	FIRST, OK(vaccel_copy_async(a, zeros(), (void *)host, SIZE));
	wait_unobserved(a);
	if (fixed)
		OK(vaccel_event_synchronize(record(a), VACCEL_FOREVER));
	LAST, host[SIZE - 1] = 1;
}

RACE(load_before_the_download, "host-race", HOST_WAIT)
{
	volatile char *host = pinned_memory(4);
	vaccel_stream_t a = new_stream();

	FIRST, OK(vaccel_copy_async(a, (void *)host, zeros(), 4));
	while (fixed && vaccel_stream_query(a))
		sched_yield();
	LAST, CHECK(!host[0]);
}

RACE(store_to_a_shared_page, "host-race", HOST_WAIT)
{
	char *host = pinned_memory(SIZE);
	vaccel_stream_t a = new_stream();

	FIRST, OK(vaccel_copy_async(a, zeros(), host + 100, 100));
	host[fixed ? 200 : 199] = 1;
	LAST, OK(vaccel_stream_synchronize(a, VACCEL_FOREVER));
}

RACE(store_to_registered_memory, "host-race", HOST_WAIT)
{
	static char host[SIZE];
	vaccel_stream_t a = new_stream();

	OK(vaccel_register(VACCEL_CURRENT, host, SIZE, 0));
	FIRST, OK(vaccel_copy_async(a, zeros(), host, SIZE));
	if (fixed)
		finish(a);
	host[SIZE / 2] = 1;
	LAST, OK(vaccel_stream_synchronize(a, VACCEL_FOREVER));
}

RACE(store_to_a_mapped_import, "host-race", HOST_WAIT)
{
	int fd = memfd_create("frame", MFD_ALLOW_SEALING);
	vaccel_stream_t a = new_stream();
	void *host;

	if (on_kernel()) {
		OK(vaccel_malloc(VACCEL_CURRENT, SIZE, VACCEL_MEMORY_HOST | VACCEL_MEMORY_DEDICATED,
				 &host));
		OK(vaccel_export(host, &fd));
	} else {
		CHECK(!ftruncate(fd, SIZE) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
	}
	OK(vaccel_import(VACCEL_CURRENT, fd, 0, SIZE, VACCEL_MEMORY_HOST, &host));
	FIRST, OK(vaccel_copy_async(a, zeros(), host, SIZE));
	if (fixed)
		finish(a);
	LAST, *(volatile char *)host = 1;
}

static void read_result(void *host, int status)
{
	LAST, CHECK(!*(volatile char *)host);
}

RACE(callback_on_the_wrong_stream, "host-race", HOST_WAIT)
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	char *host = pinned_memory(SIZE);

	FIRST, OK(vaccel_copy_async(a, host, zeros(), SIZE));
	OK(vaccel_stream_add_callback(fixed ? a : b, read_result, host, 0));
	finish(b);
	finish(a);
}

RACE(free_under_queued_work, "freed-in-use", "vaccel_record_stream()")
{
	vaccel_stream_t a = new_stream();
	char *x = zeros();

	FIRST, OK(vaccel_fill_async(a, x, 1, 1, SIZE));
	if (fixed)
		OK(vaccel_record_stream(x, a));
	LAST, OK(vaccel_free(x));
}

RACE(pool_hands_out_memory_in_use, "reused-in-use", "vaccel_record_stream()")
{
	vaccel_stream_t home = new_stream(), side = new_stream();
	void *x, *y;

	OK(vaccel_malloc_on(home, SIZE, 0, &x));
	FIRST, OK(vaccel_fill_async(side, x, 1, 1, SIZE));
	if (fixed)
		OK(vaccel_record_stream(x, side));
	OK(vaccel_free(x));
	OK(vaccel_malloc_on(home, SIZE, 0, &y));
	LAST, OK(vaccel_fill_async(home, y, 2, 1, SIZE));
}

RACE(new_memory_goes_to_another_stream, "reused-in-use", STREAM_WAIT)
{
	vaccel_stream_t home = new_stream(), side = new_stream();
	void *x, *y;

	OK(vaccel_malloc_on(home, SIZE, 0, &x));
	FIRST, OK(vaccel_fill_async(home, x, 1, 1, SIZE));
	OK(vaccel_free(x));
	OK(vaccel_malloc_on(home, SIZE, 0, &y));
	if (fixed)
		OK(vaccel_stream_wait_stream(side, home));
	LAST, OK(vaccel_fill_async(side, y, 2, 1, SIZE));
}

/* Once its stream is gone, memory is handed out only when that stream's work is over. */
RACE(memory_outlives_its_stream, "reused-in-use", "vaccel_record_stream()")
{
	vaccel_stream_t home = new_stream(), side = new_stream();
	void *x;

	OK(vaccel_malloc_on(home, SIZE, 0, &x));
	FIRST, OK(vaccel_fill_async(fixed ? home : side, x, 1, 1, SIZE));
	OK(vaccel_free(x));
	wait_unobserved(home);
	OK(vaccel_stream_destroy(home));
	CHECK(device_memory(SIZE) == x);
	LAST, OK(vaccel_fill_async(VACCEL_CURRENT, x, 2, 1, SIZE));
}

RACE(use_after_free, "use-after-free", "only after its last use")
{
	char *x = zeros();

	if (!fixed)
		FIRST, OK(vaccel_free(x));
	LAST, vaccel_fill_async(VACCEL_CURRENT, x, 1, 1, SIZE);
	finish(VACCEL_CURRENT);
}

RACE(overrun_inside_a_pool, "out-of-bounds", "allocate more")
{
	char *x = device_memory(100);

	device_memory(100);
	LAST, vaccel_fill_async(VACCEL_CURRENT, x, 1, 1, fixed ? 100 : 101);
	finish(VACCEL_CURRENT);
}

static char *take_piece(char *at, size_t size)
{
	OK(vaccel_check_pool_take(at, size));
	return at;
}

RACE(overrun_into_the_next_piece, "out-of-bounds", "allocate more")
{
	char *x = take_piece(zeros(), 100);

	take_piece(x + 100, 100);
	LAST, OK(vaccel_fill_async(VACCEL_CURRENT, x, 1, 1, fixed ? 100 : 101));
}

RACE(piece_holds_its_last_owners_bytes, "uninitialized", "fill the memory")
{
	char *x = take_piece(zeros() + 8, 100), *y = zeros();

	OK(vaccel_fill_async(VACCEL_CURRENT, x, 1, 1, 100));
	OK(vaccel_check_pool_return(x));
	OK(vaccel_fill_async(VACCEL_CURRENT, take_piece(x, 100), 1, 1, 100 - !fixed));
	LAST, OK(vaccel_copy_async(VACCEL_CURRENT, y, x, 100));
}

RACE(piece_is_handed_out_in_use, "reused-in-use", STREAM_WAIT)
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	char *x = take_piece(zeros(), 100);

	FIRST, OK(vaccel_fill_async(a, x, 1, 1, 100));
	OK(vaccel_check_pool_return(x));
	LAST, OK(vaccel_fill_async(b, take_piece(x + 99 + fixed, 8), 2, 1, 8));
}

RACE(pool_is_freed_under_a_returned_piece, "freed-in-use", HOST_WAIT)
{
	vaccel_stream_t a = new_stream();
	char *x = take_piece(zeros(), 100);

	FIRST, OK(vaccel_fill_async(a, x, 1, 1, 100));
	OK(vaccel_check_pool_return(x));
	if (fixed)
		finish(a);
	LAST, OK(vaccel_free(x));
}

TEST(bad_pieces_are_refused)
{
	char *pool = device_memory(SIZE), *x = take_piece(pool + 100, 100);

	GIVES(-EINVAL, vaccel_check_pool_take(&x, 1));
	GIVES(-EINVAL, vaccel_check_pool_take(pool + SIZE - 1, 2));
	GIVES(-EINVAL, vaccel_check_pool_take(pool + 200, SIZE_MAX));
	GIVES(-EINVAL, vaccel_check_pool_take(pool, 101));
	GIVES(-EINVAL, vaccel_check_pool_take(pool + 199, 1));
	GIVES(-EINVAL, vaccel_check_pool_return(x + 1));
	OK(vaccel_check_pool_return(x));
	GIVES(-EINVAL, vaccel_check_pool_return(x));
	take_piece(pool, SIZE);
	OK(vaccel_free(pool));
}

RACE(last_byte_never_written, "uninitialized", "fill the memory")
{
	char *x = device_memory(SIZE), *y = zeros();

	OK(vaccel_fill_async(VACCEL_CURRENT, x, 1, 1, SIZE - !fixed));
	LAST, OK(vaccel_copy_async(VACCEL_CURRENT, y, x, SIZE));
}

RACE(wait_behind_its_own_gate, "deadlock", "release the gate")
{
	vaccel_stream_t a = new_stream();
	vaccel_gate_t gate = hold(a);

	if (fixed)
		OK(vaccel_gate_release(gate));
	LAST, GIVES(fixed ? 0 : -EDEADLK, vaccel_stream_synchronize(a, VACCEL_FOREVER));
}

static void wait_for(void *stream, int status)
{
	LAST, vaccel_stream_synchronize(*(vaccel_stream_t *)stream, VACCEL_FOREVER);
	CHECK(!status);
}

RACE(callback_waits_for_a_stream_that_waits_for_it, "deadlock", "let the callback run")
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	vaccel_gate_t gate = hold(a);

	OK(vaccel_stream_add_callback(a, wait_for, &b, 0));
	if (!fixed)
		OK(vaccel_stream_wait_stream(b, a));
	OK(vaccel_gate_release(gate));
	finish(a);
}

RACE(wait_before_the_record, "unrecorded-event", "record the event")
{
	vaccel_event_t event;

	OK(vaccel_event_create(0, &event));
	if (fixed)
		OK(vaccel_event_record(event, new_stream()));
	LAST, OK(vaccel_stream_wait_event(VACCEL_CURRENT, event));
}

RACE(context_ends_with_memory, "leak", "free it")
{
	vaccel_context_t context;
	void *x;

	OK(vaccel_context_create(0, &context));
	LAST, OK(vaccel_malloc(context, SIZE, 0, &x));
	if (fixed)
		OK(vaccel_free(x));
	OK(vaccel_context_destroy(context));
}

TEST_HARNESS_MAIN
