/* SPDX-License-Identifier: MIT */
/*
 * The names of ACL's descriptors: a kind, a generation and a slot. Slots never move, so looking
 * one up takes no lock, which keeps executing a handle about as cheap as the runtime's own call.
 */
#ifndef VACCEL_ACL_OBJECTS_H
#define VACCEL_ACL_OBJECTS_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define GENERATION_SHIFT 24
#define SLOTS (1U << GENERATION_SHIFT)
#define CHUNK_SLOTS 4096U
#define KIND_SHIFT 56

enum acl_kind {
	ACL_KIND_TENSOR = 1,
	ACL_KIND_BUFFER,
	ACL_KIND_ATTRIBUTES,
	ACL_KIND_OPERATOR,
	ACL_KIND_DATASET,
	ACL_KIND_MODEL_DESC,
	ACL_KIND_STRIDED,
	ACL_KIND_SCALAR,
	ACL_KIND_INT_ARRAY,
	ACL_KIND_TENSOR_LIST,
	ACL_KIND_EXECUTOR,
	ACL_KIND_INSTANCE,
	ACL_KIND_PROFILE,
	ACL_KIND_STAMP,
	ACL_KIND_STEP,
};

struct slot {
	_Atomic uint64_t name;
	union {
		void *object;
		uint32_t next_free;
	};
};

/* A chunk of slots is allocated when its first slot is needed, and is never freed. */
extern struct slot *_Atomic acl_chunks[SLOTS / CHUNK_SLOTS] __attribute__((visibility("hidden")));

/* NULL if the slot's chunk does not exist yet. */
static inline struct slot *acl_slot(uint32_t index)
{
	struct slot *chunk = atomic_load_explicit(&acl_chunks[index / CHUNK_SLOTS],
						  memory_order_acquire);

	return chunk ? &chunk[index % CHUNK_SLOTS] : NULL;
}

const char *acl_kind_name(enum acl_kind kind);
void acl_explain_stale(enum acl_kind kind, const void *name) __attribute__((cold));

/* NULL unless @name is live and of that kind. */
static inline void *acl_object_find(enum acl_kind kind, const void *name)
{
	uint64_t number = (uintptr_t)name;
	struct slot *slot = acl_slot(number % SLOTS);

	if (number >> KIND_SHIFT == kind && slot &&
	    atomic_load_explicit(&slot->name, memory_order_acquire) == number)
		return slot->object;
	return NULL;
}

/* This and the next two give NULL on failure, with a text. */
static inline void *acl_object(enum acl_kind kind, const void *name)
{
	void *object = acl_object_find(kind, name);

	if (!object)
		acl_explain_stale(kind, name);
	return object;
}

/* A zeroed object, which the opaque pointer at @name will stand for. */
void *acl_object_new(enum acl_kind kind, size_t size, void *name);

/* End the name; the caller frees the object. */
void *acl_object_take(enum acl_kind kind, const void *name);

#endif
