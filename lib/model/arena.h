/* SPDX-License-Identifier: MIT */
/* Memory that is freed all at once, and a table of names that lives in it. */
#ifndef VRT_MODEL_ARENA_H
#define VRT_MODEL_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No description of a model, in a file or as operations, may take more. */
#define ARENA_LIMIT (1UL << 30)

/* Why an arena last refused a request. */
enum arena_shortage {
	ARENA_NO_SHORTAGE,
	ARENA_AT_LIMIT,
	ARENA_NO_MEMORY,
};

struct arena {
	struct arena_block *blocks;
	char *next;
	size_t room;
	size_t total;
	enum arena_shortage shortage;
};

/* Zeroed and aligned to 16; NULL past the limit, or with no memory. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
char *arena_printf(struct arena *arena, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void arena_free(struct arena *arena);
/* After a request failed: fail with -ENOMEM, and say whether it met the limit or the host's. */
int arena_refusal(const struct arena *arena);

/* Starts zeroed. It keeps its keys by reference, and with @by_address never reads them. */
struct names {
	bool by_address;
	struct name_slot *slots;
	size_t capacity;
	size_t count;
};

const void *names_get(const struct names *names, const void *key);
/* Adds or replaces. Returns 0 or -ENOMEM. */
int names_put(struct names *names, struct arena *arena, const void *key, const void *item);

uint64_t hash_word(uint64_t hash, uint64_t word);
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);

#endif
