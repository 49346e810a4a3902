// SPDX-License-Identifier: MIT
/* Private pools, and memory that is freed under a graph. */
#include "graph_support.h"

static int64_t reserved_after_trim(void)
{
	struct vaccel_memory_stats stats = { .size = sizeof(stats) };

	OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	OK(vaccel_memory_trim(0));
	OK(vaccel_memory_get_stats(0, &stats));
	return stats.reserved_bytes.current;
}

static void *memory_in(vaccel_mempool_t pool, vaccel_stream_t stream, size_t size)
{
	void *ptr;

	OK(vaccel_mempool_malloc(pool, stream, size, &ptr));
	return ptr;
}

TEST(a_graph_keeps_its_temporary_memory_to_itself)
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	float *x = pinned_memory(4), *temporary, *eager;
	vaccel_graph_t graph;

	begin(stream);
	temporary = memory_on(stream, 4);
	add(stream, temporary, x, 1);
	add(stream, x, temporary, 1);
	OK(vaccel_free(temporary));
	CHECK(memory_on(stream, 4) == temporary);
	OK(vaccel_free(temporary));
	graph = end(stream);

	eager = memory_on(stream, 4);
	CHECK(eager != temporary);
	OK(vaccel_free(eager));
	OK(vaccel_stream_destroy(stream));
	ASSERT_EQ(2 * MIB, reserved_after_trim());
	replay(graph, other);
	ASSERT_EQ(2, (int)*x);
	OK(vaccel_graph_destroy(graph));
	ASSERT_EQ(0, reserved_after_trim());
}

static void find_pool(const struct vaccel_block_info *block, void *pool)
{
	*(uint64_t *)pool = block->pool;
}

TEST(captures_share_a_pool_and_results_outlive_it)
{
	vaccel_stream_t stream = new_stream();
	vaccel_mempool_t pool = new_pool(0), found = 0;
	vaccel_graph_t first, second;
	void *temporary, *result;

	begin_with(stream, 0, pool);
	temporary = memory_on(stream, 4);
	store(stream, temporary, 1);
	OK(vaccel_free(temporary));
	first = end(stream);
	begin_with(stream, 0, pool);
	result = memory_on(stream, 4);
	store(stream, result, 2);
	second = end(stream);
	CHECK(result == temporary);
	OK(vaccel_memory_walk(0, find_pool, &found));
	ASSERT_EQ(pool, found);

	OK(vaccel_mempool_destroy(pool));
	GIVES(-EBADF, vaccel_mempool_malloc(pool, stream, 4, &temporary));
	replay(first, stream);
	replay(second, stream);
	OK(vaccel_graph_destroy(first));
	OK(vaccel_graph_destroy(second));
	ASSERT_EQ(2 * MIB, reserved_after_trim());
	ASSERT_EQ(2, load(result));
	OK(vaccel_free(result));
	ASSERT_EQ(0, reserved_after_trim());
}

TEST(a_recorded_stream_keeps_memory_until_the_capture_ends)
{
	vaccel_stream_t stream = new_stream(), side = new_stream();
	vaccel_mempool_t pool = new_pool(0);
	void *x;

	begin_with(stream, 0, pool);
	x = memory_on(stream, 4);
	OK(vaccel_stream_wait_stream(side, stream));
	store(side, x, 1);
	OK(vaccel_record_stream(x, side));
	OK(vaccel_free(x));
	CHECK(memory_on(stream, 4) != x);
	OK(vaccel_stream_wait_stream(stream, side));
	end(stream);
	CHECK(memory_in(pool, stream, 4) == x);
}

TEST(pools_that_do_not_split_or_that_spare_their_memory)
{
	vaccel_mempool_t whole = new_pool(VACCEL_MEMPOOL_NO_SPLIT), pool;
	vaccel_stream_t stream = new_stream();
	void *large, *more;

	GIVES(-EINVAL, vaccel_mempool_create(4, &pool));
	memory_in(whole, stream, 4);
	memory_in(whole, stream, 4);
	ASSERT_EQ(4 * MIB, reserved_after_trim());

	pool = new_pool(0);
	OK(vaccel_free(memory_in(pool, stream, 130 * MIB)));
	GIVES(-ENOMEM, vaccel_malloc_on(stream, 130 * MIB, 0, &more));
	OK(vaccel_mempool_destroy(pool));
	large = memory_in(new_pool(VACCEL_MEMPOOL_SPARE), stream, 130 * MIB);
	OK(vaccel_free(large));
	CHECK(memory_on(stream, 130 * MIB) == large);
}

TEST(a_pool_can_be_trimmed_once_its_graphs_have_ended)
{
	vaccel_mempool_t pool = new_pool(0);
	vaccel_stream_t stream = new_stream();
	vaccel_graph_t graph;
	void *temporary;

	begin_with(stream, 0, pool);
	OK(vaccel_free(memory_on(stream, 4)));
	GIVES(-EILSEQ, vaccel_mempool_trim(pool));
	GIVES(-EILSEQ, vaccel_capture_end(stream, &graph));

	begin_with(stream, 0, pool);
	temporary = memory_on(stream, 4);
	store(stream, temporary, 1);
	OK(vaccel_free(temporary));
	graph = end(stream);
	OK(vaccel_mempool_trim(pool));
	ASSERT_EQ(2 * MIB, reserved_after_trim());
	OK(vaccel_graph_destroy(graph));
	ASSERT_EQ(2 * MIB, reserved_after_trim());
	OK(vaccel_mempool_trim(pool));
	ASSERT_EQ(0, reserved_after_trim());
}

/* How many lines the replay writes to standard error. */
static int warnings_of_replay(vaccel_graph_t graph, vaccel_stream_t stream)
{
	int log = memfd_create("log", 0), saved = dup(STDERR_FILENO), lines = 0;
	char text[1024] = "";

	dup2(log, STDERR_FILENO);
	replay(graph, stream);
	dup2(saved, STDERR_FILENO);
	CHECK(pread(log, text, sizeof(text) - 1, 0) >= 0);
	for (char *at = text; (at = strstr(at, "were freed after their capture")); at++)
		lines++;
	return lines;
}

TEST(a_stale_address_warns_and_harms_no_other_allocation)
{
	vaccel_stream_t stream = new_stream();
	void *x = memory_on(stream, 4), *victim;
	vaccel_graph_t graph;

	begin(stream);
	store(stream, x, 1);
	graph = end(stream);
	ASSERT_EQ(0, warnings_of_replay(graph, stream));
	OK(vaccel_free(x));
	victim = memory_on(stream, 4);
	store(stream, victim, 2);
	ASSERT_EQ(1, warnings_of_replay(graph, stream));
	ASSERT_EQ(0, warnings_of_replay(graph, stream));
	ASSERT_EQ(2, load(victim));
	OK(vaccel_graph_destroy(graph));
	CHECK(memory_on(stream, 4) == x);
}

TEST(pinned_memory_of_a_capture_belongs_to_the_graph)
{
	vaccel_stream_t stream = new_stream();
	uint32_t *x = device_memory(8), *staging;
	vaccel_graph_t graph;

	begin_with(stream, VACCEL_CAPTURE_RELAXED, 0);
	for (int i = 0; i < 2; i++) {
		staging = pinned_memory(4);
		*staging = 5 + i;
		OK(vaccel_copy_async(stream, x + i, staging, 4));
		OK(vaccel_free(staging));
	}
	graph = end(stream);
	pinned_memory(4);
	ASSERT_EQ(0, warnings_of_replay(graph, stream));
	CHECK(load(x) == 5 && load(x + 1) == 6);
}

TEST(memory_that_cannot_be_kept_refuses_the_launch)
{
	vaccel_stream_t stream = new_stream();
	vaccel_graph_t graphs[2];
	vaccel_context_t context;
	static uint32_t own;
	void *memory[2] = { &own };

	OK(vaccel_register(VACCEL_CURRENT, &own, 4, 0));
	OK(vaccel_context_create(0, &context));
	OK(vaccel_malloc(context, 4, 0, &memory[1]));
	for (int i = 0; i < 2; i++) {
		begin(stream);
		store(stream, memory[i], 1);
		graphs[i] = end(stream);
		replay(graphs[i], stream);
	}
	OK(vaccel_free(&own));
	OK(vaccel_context_destroy(context));
	for (int i = 0; i < 2; i++) {
		GIVES(-EFAULT, vaccel_graph_launch(graphs[i], stream));
		ERROR_SAYS("were freed");
		OK(vaccel_graph_destroy(graphs[i]));
	}
	finish(stream);
}

TEST_HARNESS_MAIN
