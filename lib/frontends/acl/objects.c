// SPDX-License-Identifier: MIT
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

static const char *const kind_names[] = {
	[ACL_KIND_TENSOR] = "aclTensorDesc",   [ACL_KIND_BUFFER] = "aclDataBuffer",
	[ACL_KIND_ATTRIBUTES] = "aclopAttr",   [ACL_KIND_OPERATOR] = "aclopHandle",
	[ACL_KIND_DATASET] = "aclmdlDataset",  [ACL_KIND_MODEL_DESC] = "aclmdlDesc",
	[ACL_KIND_STRIDED] = "aclTensor",      [ACL_KIND_SCALAR] = "aclScalar",
	[ACL_KIND_INT_ARRAY] = "aclIntArray",  [ACL_KIND_TENSOR_LIST] = "aclTensorList",
	[ACL_KIND_EXECUTOR] = "aclOpExecutor", [ACL_KIND_INSTANCE] = "aclmdlRI",
	[ACL_KIND_PROFILE] = "aclprofConfig",  [ACL_KIND_STAMP] = "stamp",
	[ACL_KIND_STEP] = "aclprofStepInfo",
};

struct slot *_Atomic acl_chunks[SLOTS / CHUNK_SLOTS];

/* The lock guards what follows it. Slot 0 is never used, and ends the free list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t first_free, last_used, generation;

/* The index of a free slot, or 0 at the limit or with no memory. */
static uint32_t take_slot_locked(void)
{
	uint32_t index = first_free;

	if (index) {
		first_free = acl_slot(index)->next_free;
		return index;
	}
	index = last_used + 1;
	if (index == SLOTS)
		return 0;
	if (!acl_slot(index))
		acl_chunks[index / CHUNK_SLOTS] = calloc(CHUNK_SLOTS, sizeof(struct slot));
	return acl_slot(index) ? ++last_used : 0;
}

void *acl_object_new(enum acl_kind kind, size_t size, void *name)
{
	void *object = calloc(1, size);
	uint64_t number;
	uint32_t index;
	bool full;

	pthread_mutex_lock(&lock);
	index = object ? take_slot_locked() : 0;
	full = last_used + 1 == SLOTS;
	generation++;
	number = (uint64_t)kind << KIND_SHIFT | (uint64_t)generation << GENERATION_SHIFT | index;
	pthread_mutex_unlock(&lock);
	if (!index) {
		acl_explain(ACL_ERROR_BAD_ALLOC, "%s",
			    full ? "the process has as many descriptors as it may" :
				   "out of host memory");
		free(object);
		return NULL;
	}
	acl_slot(index)->object = object;
	acl_slot(index)->name = number;
	memcpy(name, &number, sizeof(void *));
	return object;
}

const char *acl_kind_name(enum acl_kind kind)
{
	return kind_names[kind];
}

void acl_explain_stale(enum acl_kind kind, const void *name)
{
	acl_explain(ACL_ERROR_INVALID_PARAM, "%p is not a live %s", name, kind_names[kind]);
}

void *acl_object_take(enum acl_kind kind, const void *name)
{
	uint32_t index = acl_handle(name) % SLOTS;
	void *object;

	pthread_mutex_lock(&lock);
	object = acl_object(kind, name);
	if (object) {
		acl_slot(index)->name = 0;
		acl_slot(index)->next_free = first_free;
		first_free = index;
	}
	pthread_mutex_unlock(&lock);
	return object;
}
