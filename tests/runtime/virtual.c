// SPDX-License-Identifier: MIT
/* Virtual memory, and a timeline that the program starts. */
#include <pthread.h>
#include <vaccel/trace.h>
#include <vaccel/virtual.h>

#include "support.h"

#define UNIT ((size_t)VACCEL_MAPPING_UNIT)

static char *reserve(size_t units)
{
	void *ptr;

	OK(vaccel_address_reserve(VACCEL_CURRENT, units * UNIT, &ptr));
	return ptr;
}

static vaccel_physical_t physical(size_t units)
{
	vaccel_physical_t handle;

	OK(vaccel_physical_create(VACCEL_CURRENT, units * UNIT, &handle));
	return handle;
}

static void map_new(char *ptr)
{
	vaccel_physical_t handle = physical(1);

	OK(vaccel_map(ptr, UNIT, handle));
	OK(vaccel_physical_destroy(handle));
}

static struct vaccel_counter requested_bytes(void)
{
	struct vaccel_memory_stats stats = { .size = sizeof(stats) };

	OK(vaccel_memory_get_stats(0, &stats));
	return stats.requested_bytes;
}

TEST(bad_mappings_are_refused)
{
	vaccel_physical_t one = physical(1), two = physical(2), foreign;
	char *base = reserve(3);
	void *ptr;

	GIVES(-EINVAL, vaccel_address_reserve(VACCEL_CURRENT, 0, &ptr));
	GIVES(-ENOMEM, vaccel_physical_create(VACCEL_CURRENT, 1024 * MIB, &foreign));
	OK(vaccel_physical_create(default_context(1), 1, &foreign));
	GIVES(-EOPNOTSUPP, vaccel_map(base, UNIT, foreign));
	GIVES(-EINVAL, vaccel_map(device_memory(UNIT), UNIT, one));
	GIVES(-EINVAL, vaccel_map(base + 4096, UNIT, one));
	GIVES(-EINVAL, vaccel_map(base, UNIT, two));
	GIVES(-EINVAL, vaccel_map(base + 2 * UNIT, 2 * UNIT, two));
	OK(vaccel_map(base + UNIT, UNIT, one));
	GIVES(-EINVAL, vaccel_map(base, 2 * UNIT, two));
	GIVES(-EOPNOTSUPP, vaccel_map(base, UNIT, one));
	GIVES(-EFAULT, vaccel_fill(base + UNIT - 4, 0, 4, 8));
	GIVES(-EFAULT, vaccel_fill(base + 2 * UNIT - 4, 0, 4, 8));
	GIVES(-EINVAL, vaccel_unmap(base));
	GIVES(-EINVAL, vaccel_address_release(base));
	GIVES(-EINVAL, vaccel_free(base));
	OK(vaccel_unmap(base + UNIT));
	GIVES(-EFAULT, vaccel_fill(base + UNIT, 0, 4, 4));
	OK(vaccel_address_release(base));
	GIVES(-EINVAL, vaccel_address_release(base));
}

TEST(a_growing_pool_takes_linear_time_and_gives_all_back)
{
	enum {
		UNITS = 32
	};
	char *base = reserve(1024);

	for (size_t i = 0; i < UNITS; i++) {
		map_new(base + i * UNIT);
		OK(vaccel_fill(base + i * UNIT - (i ? 4 : 0), i, 4, i ? 8 : 4));
		EXPECT_LE(requested_bytes().current, (int64_t)((i + 1) * UNIT * 5 / 4));
	}
	/* With no room to spare, merging would allocate 17 times the pool in all. */
	EXPECT_LE(requested_bytes().added, (int64_t)(8 * UNITS * UNIT));
	for (size_t i = 0; i < UNITS; i++) {
		EXPECT_EQ(i, load(base + i * UNIT));
		OK(vaccel_unmap(base + i * UNIT));
	}
	EXPECT_EQ(0, requested_bytes().current);
}

/* Memory of one or two units is mapped and unmapped at random, and holds its own number. */
TEST(memory_keeps_its_contents_wherever_it_is_mapped)
{
	enum {
		COUNT = 6,
		UNITS = 10
	};
	vaccel_physical_t handles[COUNT];
	int place[COUNT], owner[UNITS + 2];
	bool written[COUNT] = {};
	char *base = reserve(UNITS);
	unsigned int seed = 1;

	memset(place, -1, sizeof(place));
	memset(owner, -1, sizeof(owner));
	for (int i = 0; i < COUNT; i++)
		handles[i] = physical(1 + i % 2);
	for (int round = 0; round < 120; round++) {
		int i = rand_r(&seed) % COUNT, last = i % 2, at = rand_r(&seed) % (UNITS - last);

		if (place[i] >= 0 && round % 2) {
			OK(vaccel_unmap(base + place[i] * UNIT));
			owner[place[i]] = owner[place[i] + last] = -1;
			place[i] = -1;
		} else if (place[i] < 0 && owner[at] < 0 && owner[at + last] < 0) {
			OK(vaccel_map(base + at * UNIT, (last + 1) * UNIT, handles[i]));
			if (!written[i])
				OK(vaccel_fill(base + at * UNIT, i, 4, (last + 1) * UNIT));
			owner[at] = owner[at + last] = i;
			place[i] = at;
			written[i] = true;
		}
		for (int unit = 0; unit + 1 < UNITS; unit++) {
			bool mapped = owner[unit] >= 0 && owner[unit + 1] >= 0;
			int pair[2];

			GIVES(mapped ? 0 : -EFAULT,
			      vaccel_copy(pair, base + (unit + 1) * UNIT - 4, sizeof(pair)));
			CHECK(!mapped || !memcmp(pair, owner + unit, sizeof(pair)));
		}
	}
}

static void *open_later(void *gate)
{
	usleep(GRACE / 1000);
	OK(vaccel_gate_release(*(vaccel_gate_t *)gate));
	return NULL;
}

TEST(work_that_is_queued_when_memory_moves_is_not_lost)
{
	vaccel_stream_t peer = stream_in(default_context(1));
	vaccel_gate_t gate = hold(peer);
	char *base = reserve(2);
	pthread_t opener;

	map_new(base);
	store(peer, base, 7);
	OK(pthread_create(&opener, NULL, open_later, &gate));
	map_new(base + UNIT);
	OK(pthread_join(opener, NULL));
	store(peer, base + UNIT, 8);
	finish(peer);
	EXPECT_EQ(7, load(base));
	EXPECT_EQ(8, load(base + UNIT));
}

TEST(a_reset_takes_reservations_and_memory)
{
	vaccel_physical_t spare = physical(1);
	char *base = reserve(2);

	map_new(base);
	map_new(base + UNIT);
	OK(vaccel_device_reset(0));
	GIVES(-EINVAL, vaccel_unmap(base));
	GIVES(-EOPNOTSUPP, vaccel_map(reserve(1), UNIT, spare));
	OK(vaccel_physical_destroy(spare));
	EXPECT_EQ(0, requested_bytes().current);
}

TEST(a_timeline_says_when_it_cannot_be_written)
{
	GIVES(-EINVAL, vaccel_trace_stop());
	GIVES(-ENOTDIR, vaccel_trace_start("/dev/null/trace.json"));
	OK(vaccel_trace_start("/dev/full"));
	GIVES(-EBUSY, vaccel_trace_start("/dev/null"));
	GIVES(-ENOSPC, vaccel_trace_stop());
}

TEST_HARNESS_MAIN
