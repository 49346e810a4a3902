// SPDX-License-Identifier: MIT
/* Doorbells that are put off, and rung together. */
#include <poll.h>
#include <sys/eventfd.h>

#include "runtime/support.h"

/* More than the runtime puts off at once. */
#define CONTEXTS 66

/* With no call of the runtime, which would ring the doorbell; so ThreadSanitizer sees no order. */
__attribute__((no_sanitize("thread"))) static void await_word(const uint32_t *word, uint32_t value)
{
	while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != value)
		usleep(1000);
}

/* Begin a batch, with one command for a device whose engines have gone to sleep. */
static uint32_t *begin_with_store(vaccel_stream_t stream)
{
	uint32_t *word = pinned_memory(4);

	usleep(GRACE / 1000);
	OK(vaccel_batch_begin());
	store(stream, word, 1);
	return word;
}

TEST(the_end_of_a_batch_starts_every_context)
{
	uint32_t *words = pinned_memory(CONTEXTS * sizeof(*words));
	vaccel_stream_t streams[CONTEXTS];

	for (int i = 0; i < CONTEXTS; i++) {
		struct vaccel_context_info info = { .size = sizeof(info) };
		vaccel_context_t context;

		OK(vaccel_context_create(i % 2, &context));
		OK(vaccel_context_get_info(context, &info));
		streams[i] = info.default_stream;
	}
	OK(vaccel_batch_begin());
	OK(vaccel_batch_begin());
	for (int i = 0; i < CONTEXTS; i++)
		store(streams[i], &words[i], i + 1);
	OK(vaccel_batch_end());
	OK(vaccel_batch_end());
	for (int i = 0; i < CONTEXTS; i++)
		await_word(&words[i], i + 1);
	GIVES(-EINVAL, vaccel_batch_end());
	ERROR_SAYS("no batch");
}

TEST(a_wait_inside_a_batch_does_not_hang)
{
	uint32_t *word = begin_with_store(VACCEL_CURRENT);

	finish(VACCEL_CURRENT);
	EXPECT_EQ(1, *word);
}

TEST(a_query_inside_a_batch_comes_true)
{
	uint32_t *word = begin_with_store(VACCEL_CURRENT);

	while (vaccel_stream_query(VACCEL_CURRENT) == -EAGAIN)
		usleep(1000);
	EXPECT_EQ(1, *word);
}

TEST(an_eventfd_is_told_inside_a_batch)
{
	struct pollfd told = { eventfd(0, 0), POLLIN, 0 };
	uint32_t *word = begin_with_store(VACCEL_CURRENT);

	OK(vaccel_event_notify(record(VACCEL_CURRENT), told.fd));
	ASSERT_EQ(1, poll(&told, 1, -1));
	EXPECT_EQ(1, *word);
}

TEST(a_context_may_be_destroyed_inside_a_batch)
{
	vaccel_context_t context;
	uint32_t *word;

	OK(vaccel_context_create(0, &context));
	word = begin_with_store(stream_in(context));
	OK(vaccel_context_destroy(context));
	store(VACCEL_CURRENT, word, 2);
	OK(vaccel_batch_end());
	await_word(word, 2);
}

TEST_HARNESS_MAIN
