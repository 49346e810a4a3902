// SPDX-License-Identifier: MIT
#include "table.h"

#include <stdlib.h>
#include <string.h>

#include "observers/common/support.h"

#define FIRST_ROOM 64
#define MAX_CACHED 65536

static void grow(struct vck_table *table)
{
	const struct vck_table old = *table;

	table->room = old.room ? 2 * old.room : FIRST_ROOM;
	table->slots = vob_zalloc(table->room * sizeof(*table->slots));
	for (size_t i = 0; i < old.room; i++)
		if (old.slots[i].value)
			*vck_table_slot(table, old.slots[i].key) = old.slots[i];
	free(old.slots);
}

void *vck_table_set(struct vck_table *table, uint64_t key, void *value)
{
	struct vck_slot *slot;

	if (2 * table->count >= table->room)
		grow(table);
	slot = vck_table_slot(table, key);
	table->count += !slot->value;
	*slot = (struct vck_slot){ key, value };
	return value;
}

void *vck_cache_set(struct vck_table *cache, uint64_t key, void *value)
{
	if (cache->count == MAX_CACHED) {
		memset(cache->slots, 0, cache->room * sizeof(*cache->slots));
		cache->count = 0;
	}
	return vck_table_set(cache, key, value);
}
