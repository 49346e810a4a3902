/* SPDX-License-Identifier: MIT */
/*
 * A hash table from 64-bit digests to pointers. The digest is the whole key: two things that
 * share one count as the same, which is too unlikely to matter.
 */
#ifndef VCK_TABLE_H
#define VCK_TABLE_H

#include <stddef.h>
#include <stdint.h>

/* Start it zeroed. It is kept at most half full, and an empty slot has no value. */
struct vck_table {
	struct vck_slot {
		uint64_t key;
		void *value;
	} * slots;
	size_t count;
	size_t room;
};

/* Mix one word into a digest. */
static inline uint64_t vck_mix(uint64_t digest, uint64_t word)
{
	digest = (digest ^ word) * 0x9e3779b97f4a7c15;
	return digest ^ digest >> 32;
}

static inline struct vck_slot *vck_table_slot(const struct vck_table *table, uint64_t key)
{
	for (uint64_t i = key;; i++) {
		struct vck_slot *slot = &table->slots[i & (table->room - 1)];

		if (slot->key == key || !slot->value)
			return slot;
	}
}

/* NULL if the key has no value. */
static inline void *vck_table_get(const struct vck_table *table, uint64_t key)
{
	return table->room ? vck_table_slot(table, key)->value : NULL;
}

/* Returns @value, which must not be NULL. */
void *vck_table_set(struct vck_table *table, uint64_t key, void *value);

/* The same for a table that only saves work: it forgets everything when it has grown large. */
void *vck_cache_set(struct vck_table *cache, uint64_t key, void *value);

#endif
