// SPDX-License-Identifier: MIT
/*
 * Use every device a little, from streams that have callbacks. Then take blocks of 64 MiB until
 * that fails, free them, and do so again; print how many there were, and the error.
 */
#include <stdio.h>
#include <stdlib.h>
#include <vaccel/runtime.h>

#define STREAMS 16
#define BLOCK_SIZE (64 << 20)
#define MAX_BLOCKS 64

static void must(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", vaccel_last_error());
		exit(1);
	}
}

static void free_data(void *data, int status)
{
	must(status);
	free(data);
}

static void use_stream(int device)
{
	vaccel_context_t context;
	vaccel_stream_t stream;
	void *memory;
	int word = 0;

	must(vaccel_context_get_default(device, &context));
	must(vaccel_stream_create(context, NULL, &stream));
	must(vaccel_malloc(context, sizeof(word), 0, &memory));
	must(vaccel_fill_async(stream, memory, 7, sizeof(word), sizeof(word)));
	must(vaccel_stream_add_callback(stream, free_data, malloc(1), 0));
	must(vaccel_stream_synchronize(stream, VACCEL_FOREVER));
	must(vaccel_copy(&word, memory, sizeof(word)));
	must(word != 7);
	must(vaccel_free(memory));
	must(vaccel_stream_destroy(stream));
}

static void use_up_memory(unsigned int flags)
{
	void *blocks[MAX_BLOCKS];
	int count = 0;

	while (count < MAX_BLOCKS &&
	       !vaccel_malloc(VACCEL_CURRENT, BLOCK_SIZE, flags, &blocks[count]))
		count++;
	printf("%d %s\n", count, vaccel_last_error());
	while (count)
		must(vaccel_free(blocks[--count]));
}

int main(void)
{
	int devices;

	must(vaccel_device_count(&devices));
	for (int i = 0; i < STREAMS; i++)
		use_stream(i % devices);
	use_up_memory(0);
	use_up_memory(VACCEL_MEMORY_HOST);
	use_up_memory(0);
	return 0;
}
