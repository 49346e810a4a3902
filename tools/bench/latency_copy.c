// SPDX-License-Identifier: MIT
/* Large copies within the embedded device, with one engine, beside memcpy(). */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "latency.h"

#define SECONDS 0.8
#define LARGEST (256 << 20)

struct copy {
	void *dst;
	void *src;
	size_t size;
};

static struct lane lane;

static void on_device(void *argument)
{
	const struct copy *copy = argument;

	check(vaccel_copy_async(lane.stream, copy->dst, copy->src, copy->size));
	lane_finish(&lane);
}

static void on_host(void *argument)
{
	const struct copy *copy = argument;

	memcpy(copy->dst, copy->src, copy->size);
}

int main(void)
{
	struct copy ours, theirs = { .dst = malloc(LARGEST), .src = malloc(LARGEST) };
	vaccel_context_t context;

	if (!theirs.dst || !theirs.src)
		err(EXIT_FAILURE, "malloc");
	bench_equal_terms(1);
	use_embedded("1");
	check(vaccel_context_get_default(0, &context));
	lane = lane_create(context);
	check(vaccel_malloc(context, LARGEST, 0, &ours.dst));
	check(vaccel_malloc(context, LARGEST, 0, &ours.src));
	/* Memory that was never written would all be one page of zeros. */
	check(vaccel_fill(ours.src, 1, 1, LARGEST));
	memset(theirs.src, 1, LARGEST);

	for (size_t size = LARGEST / 16; size <= LARGEST; size *= 4) {
		struct bench_time times[2];
		char name[32];

		ours.size = theirs.size = size;
		bench_compare((struct bench_side[]){ { on_device, &ours }, { on_host, &theirs } },
			      SECONDS, times);
		snprintf(name, sizeof(name), "copy of %zu MiB", size >> 20);
		bench_report(&(struct bench_row){ .name = name,
						  .unit = "GB/s",
						  .peer = "memcpy",
						  .ours = size / times[0].wall / 1e9,
						  .theirs = size / times[1].wall / 1e9,
						  .at_least = 0.95 });
	}
	free(theirs.dst);
	free(theirs.src);
	return 0;
}
