// SPDX-License-Identifier: MIT
/*
 * A handle is the type in bits 56 to 62, a generation in 24 to 55, and a slot in
 * the rest. So it is positive as a signed number, and is never a user address.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

#define SLOT_BITS 24
#define TYPE_SHIFT 56
#define MAX_SLOTS (1U << SLOT_BITS)
#define MAX_STRUCT_SIZE 4096

struct slot {
	struct vrt_object *object;
	uint32_t generation;
	uint32_t next_free;
};

static const char *const type_names[] = {
	[VRT_CONTEXT] = "context",     [VRT_STREAM] = "stream",
	[VRT_EVENT] = "event",	       [VRT_GATE] = "gate",
	[VRT_RUNNER] = "runner",       [VRT_OPERATOR] = "operator",
	[VRT_MODEL] = "model",	       [VRT_SET] = "inference set",
	[VRT_INFERENCE] = "inference", [VRT_PLAN] = "plan",
	[VRT_COMM] = "communicator",   [VRT_GRAPH] = "graph",
	[VRT_MEMPOOL] = "pool",	       [VRT_PHYSICAL] = "physical memory",
};

static struct slot *slots;
static uint32_t slot_count;
static uint32_t first_free;

void *vrt_new(size_t size, void (*release)(struct vrt_object *object))
{
	struct vrt_object *object = calloc(1, size);

	if (!object) {
		vrt_no_memory();
		return NULL;
	}
	object->refs = 1;
	object->release = release;
	return object;
}

static int grow_slots(void)
{
	uint32_t count = slot_count ? 2 * slot_count : 256;
	struct slot *grown;

	if (count > MAX_SLOTS)
		return vrt_fail(-ENOSPC, "the process has %u handles, the limit", MAX_SLOTS);
	grown = reallocarray(slots, count, sizeof(*slots));
	if (!grown)
		return vrt_no_memory();
	for (uint32_t i = slot_count; i < count; i++)
		grown[i] = (struct slot){ .next_free = i + 1 };
	slots = grown;
	slot_count = count;
	return 0;
}

int vrt_handle_open(struct vrt_object *object, enum vrt_type type)
{
	int err = first_free == slot_count ? grow_slots() : 0;
	struct slot *slot;

	if (err)
		return err;
	slot = &slots[first_free];
	slot->object = vrt_get(object);
	object->handle = (uint64_t)type << TYPE_SHIFT | (uint64_t)++slot->generation << SLOT_BITS |
			 first_free;
	first_free = slot->next_free;
	return 0;
}

static void free_slot(const struct vrt_object *object)
{
	uint32_t index = object->handle % MAX_SLOTS;

	slots[index].object = NULL;
	slots[index].next_free = first_free;
	first_free = index;
}

void vrt_handle_close(struct vrt_object *object)
{
	free_slot(object);
	vrt_put(object);
}

void *vrt_handle_peek(uint64_t handle, enum vrt_type type)
{
	uint32_t index = handle % MAX_SLOTS;
	struct vrt_object *object = index < slot_count ? slots[index].object : NULL;

	return object && object->handle == handle && handle >> TYPE_SHIFT == type ? object : NULL;
}

static noinline __cold void *refuse_handle(uint64_t handle, enum vrt_type type)
{
	if (handle >> TYPE_SHIFT == type)
		vrt_fail(-EBADF, "%s %#" PRIx64 " has been destroyed", type_names[type], handle);
	else
		vrt_fail(-EBADF, "%#" PRIx64 " is no %s handle", handle, type_names[type]);
	return NULL;
}

void *vrt_handle_find(uint64_t handle, enum vrt_type type)
{
	return vrt_handle_peek(handle, type) ?: refuse_handle(handle, type);
}

int vrt_object_publish(struct vrt_object *object, enum vrt_type type,
		       void (*release)(struct vrt_object *object))
{
	int err;

	*object = (struct vrt_object){ .release = release };
	vrt_lock();
	err = vrt_usable();
	if (!err)
		err = vrt_handle_open(object, type);
	vrt_unlock();
	return err;
}

static int take(uint64_t handle, enum vrt_type type, struct vrt_object **object, bool retire)
{
	int err;

	vrt_lock();
	err = vrt_usable();
	*object = err ? NULL : vrt_handle_find(handle, type);
	if (*object && retire)
		free_slot(*object);
	else if (*object)
		vrt_get(*object);
	else if (!err)
		err = -EBADF;
	vrt_unlock();
	return err;
}

int vrt_object_get(uint64_t handle, enum vrt_type type, struct vrt_object **object)
{
	return take(handle, type, object, false);
}

int vrt_object_retire(uint64_t handle, enum vrt_type type, struct vrt_object **object)
{
	return take(handle, type, object, true);
}

void vrt_object_put(struct vrt_object *object)
{
	bool last;

	vrt_lock();
	last = !--object->refs;
	vrt_unlock();
	if (last)
		object->release(object);
}

static int struct_size(const void *theirs, uint32_t *size)
{
	memcpy(size, theirs, sizeof(*size));
	if (*size < sizeof(*size) || *size > MAX_STRUCT_SIZE)
		return vrt_fail(-EINVAL, "the structure's size field is %u; set it to its sizeof",
				*size);
	return 0;
}

int vrt_struct_in(void *ours, size_t size, const void *theirs)
{
	uint32_t their_size = 0;
	int err = theirs ? struct_size(theirs, &their_size) : 0;

	memset(ours, 0, size);
	if (err || !theirs)
		return err;
	for (size_t i = size; i < their_size; i++)
		if (((const char *)theirs)[i])
			return vrt_fail(-E2BIG,
					"the structure sets a field, at byte %zu, that "
					"this version of the library does not know",
					i);
	memcpy(ours, theirs, size < their_size ? size : their_size);
	return 0;
}

int vrt_struct_out(void *theirs, const void *ours, size_t size)
{
	uint32_t their_size;

	if (!theirs)
		return vrt_fail(-EINVAL, "the structure to fill is NULL");
	VRT_TRY(struct_size(theirs, &their_size));
	memset(theirs, 0, their_size);
	memcpy(theirs, ours, size < their_size ? size : their_size);
	memcpy(theirs, &their_size, sizeof(their_size));
	return 0;
}
