// SPDX-License-Identifier: MIT
#include "arena.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/base.h"
#include "runtime/error.h"

#define BLOCK_SIZE (64UL << 10)

struct arena_block {
	struct arena_block *next;
	char data[] __aligned(16);
};

struct name_slot {
	const void *key;
	const void *item;
};

static void *refuse(struct arena *arena, enum arena_shortage shortage)
{
	arena->shortage = shortage;
	return NULL;
}

static void *add_block(struct arena *arena, size_t size)
{
	struct arena_block *block;

	if (size > ARENA_LIMIT - arena->total)
		return refuse(arena, ARENA_AT_LIMIT);
	block = calloc(1, sizeof(*block) + size);
	if (!block)
		return refuse(arena, ARENA_NO_MEMORY);
	block->next = arena->blocks;
	arena->blocks = block;
	arena->total += size;
	return block->data;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
	if (check_mul_overflow(count, size, &size) || size > ARENA_LIMIT)
		return refuse(arena, ARENA_AT_LIMIT);
	size = ALIGN(max(size, 1UL), 16);
	if (size > BLOCK_SIZE / 8)
		return add_block(arena, size);
	if (size > arena->room) {
		char *data = add_block(arena, BLOCK_SIZE);

		if (!data)
			return NULL;
		arena->next = data;
		arena->room = BLOCK_SIZE;
	}
	arena->next += size;
	arena->room -= size;
	return arena->next - size;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list args;
	size_t size;
	char *text;

	va_start(args, format);
	size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
	va_end(args);
	text = arena_alloc(arena, 1, size);
	if (!text)
		return NULL;
	va_start(args, format);
	vsnprintf(text, size, format, args);
	va_end(args);
	return text;
}

void arena_free(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
	*arena = (struct arena){};
}

int arena_refusal(const struct arena *arena)
{
	if (arena->shortage != ARENA_AT_LIMIT)
		return vrt_no_memory();
	return vrt_fail(-ENOMEM, "describing the model takes more than %lu MiB, the limit",
			ARENA_LIMIT >> 20);
}

uint64_t hash_word(uint64_t hash, uint64_t word)
{
	hash = (hash + 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93;
	hash = (hash ^ hash >> 32 ^ word) * 0xbf58476d1ce4e5b9;
	hash = (hash ^ hash >> 29) * 0x94d049bb133111eb;
	return hash ^ hash >> 32;
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, (const char *)data + at, min(size - at, sizeof(word)));
		hash = hash_word(hash, word);
	}
	return hash_word(hash, size);
}

/* The slot that has @key, or the empty one where it would go. */
static struct name_slot *find_slot(const struct names *names, const void *key)
{
	size_t at = names->by_address ? hash_word(0, (uintptr_t)key) :
					hash_bytes(0, key, strlen(key));

	for (;; at++) {
		struct name_slot *slot = &names->slots[at & (names->capacity - 1)];

		if (!slot->key || slot->key == key ||
		    (!names->by_address && !strcmp(slot->key, key)))
			return slot;
	}
}

const void *names_get(const struct names *names, const void *key)
{
	return names->count ? find_slot(names, key)->item : NULL;
}

int names_put(struct names *names, struct arena *arena, const void *key, const void *item)
{
	struct name_slot *slot;

	if (names->count * 2 >= names->capacity) {
		struct names old = *names;
		size_t capacity = max(old.capacity * 2, 16UL);

		slot = arena_alloc(arena, capacity, sizeof(*slot));
		if (!slot)
			return -ENOMEM;
		names->slots = slot;
		names->capacity = capacity;
		for (size_t i = 0; i < old.capacity; i++)
			if (old.slots[i].key)
				*find_slot(names, old.slots[i].key) = old.slots[i];
	}
	slot = find_slot(names, key);
	names->count += !slot->key;
	*slot = (struct name_slot){ key, item };
	return 0;
}
