// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "models.h"

static struct dataset *dataset_of(const char *call, const aclmdlDataset *name)
{
	acl_call(call);
	return acl_object(ACL_KIND_DATASET, name);
}

static struct dataset_entry *entry_of(const char *call, const aclmdlDataset *name, size_t index)
{
	const struct dataset *dataset = dataset_of(call, name);

	if (dataset && index < dataset->count)
		return &dataset->entries[index];
	if (dataset)
		acl_explain(ACL_ERROR_INVALID_PARAM, "there is no buffer %zu, of %zu", index,
			    dataset->count);
	return NULL;
}

aclmdlDataset *aclmdlCreateDataset(void)
{
	aclmdlDataset *name = NULL;

	acl_call(__func__);
	acl_object_new(ACL_KIND_DATASET, sizeof(struct dataset), &name);
	return name;
}

static void drop_descriptor(struct dataset_entry *entry)
{
	aclDestroyTensorDesc(entry->desc);
	entry->desc = NULL;
}

aclError aclmdlDestroyDataset(const aclmdlDataset *dataset)
{
	struct dataset *object;

	acl_call(__func__);
	object = acl_object_take(ACL_KIND_DATASET, dataset);
	if (!object)
		return ACL_ERROR_INVALID_PARAM;
	for (size_t i = 0; i < object->count; i++)
		drop_descriptor(&object->entries[i]);
	free(object->entries);
	free(object);
	return ACL_SUCCESS;
}

aclError aclmdlAddDatasetBuffer(aclmdlDataset *dataset, aclDataBuffer *dataBuffer)
{
	struct dataset *object = dataset_of(__func__, dataset);
	struct dataset_entry *entries;

	if (!object || !acl_object(ACL_KIND_BUFFER, dataBuffer))
		return ACL_ERROR_INVALID_PARAM;
	entries = reallocarray(object->entries, object->count + 1, sizeof(*entries));
	if (!entries)
		return acl_out_of_memory();
	entries[object->count++] = (struct dataset_entry){ .buffer = dataBuffer };
	object->entries = entries;
	return ACL_SUCCESS;
}

size_t aclmdlGetDatasetNumBuffers(const aclmdlDataset *dataset)
{
	const struct dataset *object = dataset_of(__func__, dataset);

	return object ? object->count : 0;
}

aclDataBuffer *aclmdlGetDatasetBuffer(const aclmdlDataset *dataset, size_t index)
{
	const struct dataset_entry *entry = entry_of(__func__, dataset, index);

	return entry ? entry->buffer : NULL;
}

aclError dataset_describe(struct dataset_entry *entry, aclDataType type, int rank,
			  const int64_t *dims)
{
	const char *call = acl_thread.call;
	aclTensorDesc *desc = aclCreateTensorDesc(type, rank, dims, ACL_FORMAT_ND);

	drop_descriptor(entry);
	entry->desc = desc;
	/* Later errors still belong to the program's call. */
	acl_call(call);
	return desc ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

aclError aclmdlSetDatasetTensorDesc(aclmdlDataset *dataset, aclTensorDesc *tensorDesc, size_t index)
{
	struct dataset_entry *entry = entry_of(__func__, dataset, index);
	const struct acl_tensor *tensor = entry ? acl_object(ACL_KIND_TENSOR, tensorDesc) : NULL;

	if (!tensor)
		return ACL_ERROR_INVALID_PARAM;
	return dataset_describe(entry, tensor->type, tensor->shape.rank, tensor->shape.dims);
}

aclTensorDesc *aclmdlGetDatasetTensorDesc(const aclmdlDataset *dataset, size_t index)
{
	const struct dataset_entry *entry = entry_of(__func__, dataset, index);

	return entry ? entry->desc : NULL;
}
