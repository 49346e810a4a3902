// SPDX-License-Identifier: MIT
#include <sys/resource.h>

#include "support.h"

static struct vaccel_memory_stats stats(void)
{
	struct vaccel_memory_stats stats = { .size = sizeof(stats) };

	OK(vaccel_memory_get_stats(0, &stats));
	return stats;
}

static void *malloc_on(vaccel_stream_t stream, size_t size)
{
	void *ptr;

	OK(vaccel_malloc_on(stream, size, 0, &ptr));
	return ptr;
}

TEST_SIGNAL(host_cannot_touch_device_memory, SIGSEGV)
{
	volatile char *memory = device_memory(1);

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(SIGSEGV, SIG_DFL);
	*memory = 1;
}

TEST(pointer_says_where_its_memory_is)
{
	struct vaccel_pointer_info info = { .size = sizeof(info) };
	char *memory;

	OK(vaccel_malloc(default_context(1), 3000, VACCEL_MEMORY_HOST, (void **)&memory));
	OK(vaccel_pointer_get_info(memory + 2999, &info));
	EXPECT_EQ(memory, info.base);
	EXPECT_EQ(3000, info.bytes);
	EXPECT_EQ(1, info.device);
	EXPECT_EQ(VACCEL_MEMORY_HOST, info.flags);
	GIVES(-ENOENT, vaccel_pointer_get_info(&info, &info));
}

TEST(bad_frees_are_refused)
{
	char *memory = device_memory(1000);

	EXPECT_EQ(NULL, device_memory(0));
	OK(vaccel_free(NULL));
	GIVES(-EINVAL, vaccel_free(memory + 1));
	ERROR_SAYS("inside");
	GIVES(-EINVAL, vaccel_free(&memory));
	OK(vaccel_free(memory));
	GIVES(-EINVAL, vaccel_free(memory));
}

TEST(too_much_is_refused_with_both_sizes)
{
	void *ptr;

	GIVES(-ENOMEM, vaccel_malloc(VACCEL_CURRENT, SIZE_MAX, 0, &ptr));
	ERROR_SAYS("18446744073709551615 bytes wanted");
	ERROR_SAYS("are free");
	EXPECT_EQ(1, stats().failures);
}

TEST(freed_memory_returns_to_its_own_stream_only)
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	void *memory = malloc_on(stream, 1000);

	hold(stream);
	store(stream, memory, 1);
	OK(vaccel_free(memory));
	EXPECT_NE(memory, malloc_on(other, 1000));
	EXPECT_NE(memory, device_memory(1000));
	EXPECT_EQ(memory, malloc_on(stream, 1000));
}

TEST(recorded_use_delays_reuse)
{
	vaccel_stream_t stream = new_stream(), side = new_stream();
	char *memory = malloc_on(stream, 1024);
	vaccel_gate_t gate = hold(side);

	store(side, memory, 1);
	OK(vaccel_record_stream(memory + 600, side));
	OK(vaccel_free(memory));
	EXPECT_EQ(0, stats().allocated_bytes.current);
	EXPECT_EQ(1024, stats().active_bytes.current);
	EXPECT_NE(memory, malloc_on(stream, 1024));
	OK(vaccel_gate_release(gate));
	finish(side);
	EXPECT_EQ(memory, malloc_on(stream, 1024));
}

TEST(statistics_are_exact)
{
	void *small = malloc_on(VACCEL_CURRENT, 513), *large = malloc_on(VACCEL_CURRENT, 3 * MIB);

	EXPECT_EQ(513 + 3 * MIB, stats().requested_bytes.current);
	EXPECT_EQ(1024 + 3 * MIB, stats().allocated_bytes.current);
	OK(vaccel_free(large));
	EXPECT_EQ(2, stats().allocations.peak);
	EXPECT_EQ(6 * MIB, stats().reserved_bytes.current);
	OK(vaccel_memory_reset_peaks(0));
	OK(vaccel_memory_reset_totals(0));
	EXPECT_EQ(1024, stats().allocated_bytes.peak);
	EXPECT_EQ(0, stats().allocated_bytes.added);

	store(VACCEL_CURRENT, small, 1);
	OK(vaccel_free(small));
	OK(vaccel_memory_trim(0));
	EXPECT_EQ(0, stats().reserved_bytes.current);
	finish(VACCEL_CURRENT);
}

TEST(trimming_keeps_what_held_work_will_use)
{
	vaccel_stream_t stream = new_stream();
	void *memory = malloc_on(stream, 4);
	vaccel_gate_t gate = hold(stream);

	store(stream, memory, 1);
	OK(vaccel_free(memory));
	OK(vaccel_memory_trim(0));
	OK(vaccel_gate_release(gate));
	finish(stream);
}

TEST(cache_is_emptied_before_memory_runs_out)
{
	size_t most = device_info(0).memory_total / 3 * 2;

	OK(vaccel_free(malloc_on(new_stream(), most)));
	EXPECT_NE(NULL, malloc_on(new_stream(), most));
	EXPECT_EQ(1, stats().retries);
}

TEST(dedicated_memory_is_zeroed_and_given_back)
{
	uint64_t used = device_info(0).memory_used;
	void *memory;

	for (int i = 0; i < 2; i++) {
		OK(vaccel_malloc(VACCEL_CURRENT, 5 * MIB, VACCEL_MEMORY_DEDICATED, &memory));
		EXPECT_EQ(0, load(memory));
		OK(vaccel_fill(memory, 1, 4, 4));
		OK(vaccel_free(memory));
		EXPECT_LT(device_info(0).memory_used, used + 5 * MIB);
	}
}

TEST(live_allocations_never_overlap)
{
	struct {
		char *ptr;
		size_t size;
	} live[64] = { 0 };
	unsigned int seed = 1;

	for (int round = 0; round < 5000; round++) {
		size_t i = rand_r(&seed) % ARRAY_SIZE(live);

		OK(vaccel_free(live[i].ptr));
		live[i].size = 1 + rand_r(&seed) % (rand_r(&seed) % 16 ? 40000 : 3 * MIB);
		live[i].ptr = malloc_on(VACCEL_CURRENT, live[i].size);
		ASSERT_EQ(0, (uintptr_t)live[i].ptr % 256);
		for (size_t j = 0; j < ARRAY_SIZE(live); j++)
			ASSERT_TRUE(i == j || live[i].ptr >= live[j].ptr + live[j].size ||
				    live[j].ptr >= live[i].ptr + live[i].size);
	}
	for (size_t i = 0; i < ARRAY_SIZE(live); i++)
		OK(vaccel_free(live[i].ptr));
	OK(vaccel_memory_trim(0));
	EXPECT_EQ(0, stats().segments.current);
}

TEST(registered_memory_is_used_in_place)
{
	vaccel_stream_t stream = new_stream();
	vaccel_gate_t gate = hold(stream);
	static uint32_t words[4];

	OK(vaccel_register(VACCEL_CURRENT, &words[1], 8, 0));
	GIVES(-EEXIST, vaccel_register(VACCEL_CURRENT, &words[2], 8, 0));
	OK(vaccel_copy_async(stream, &words[2], &words[1], 4));
	words[1] = 8;
	OK(vaccel_gate_release(gate));
	finish(stream);
	EXPECT_EQ(8, words[2]);
	OK(vaccel_free(&words[1]));
	OK(vaccel_register(VACCEL_CURRENT, words, sizeof(words), 0));
}

TEST(pinned_memory_is_not_locked_memory)
{
	char *memory;

	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ MIB, MIB }));
	OK(vaccel_malloc(VACCEL_CURRENT, 12 * MIB, VACCEL_MEMORY_HOST, (void **)&memory));
	OK(vaccel_fill(memory + 11 * MIB, 5, 1, 1));
	EXPECT_EQ(5, memory[11 * MIB]);
}

TEST(a_freed_address_is_not_soon_given_out_again)
{
	void *first = device_memory(40 * MIB);
	uint32_t word;

	OK(vaccel_free(first));
	for (int i = 0; i < 100; i++) {
		void *later = device_memory(40 * MIB);

		GIVES(-EFAULT, vaccel_copy(&word, first, sizeof(word)));
		OK(vaccel_free(later));
	}
}

TEST_HARNESS_MAIN
