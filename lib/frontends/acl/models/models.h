/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_ACL_MODELS_H
#define VACCEL_ACL_MODELS_H

#include <vaccel/model.h>

#include "../internal.h"

/* One place in an aclmdlDataset. Its descriptor, if it has one, is the dataset's own. */
struct dataset_entry {
	aclDataBuffer *buffer;
	aclTensorDesc *desc;
};

enum gear_kind {
	GEAR_BATCH,
	GEAR_IMAGE,
	GEAR_DIMS,
	GEAR_KINDS
};

#define MAX_GEARS ACL_MAX_BATCH_NUM

/* The gears that a setting declares for a model: @count rows of @width values. */
struct gears {
	enum gear_kind kind;
	size_t count;
	size_t width;
	int64_t *values;
};

/* @gears has what the program last chose of each kind, or zeros. */
struct dataset {
	size_t count;
	struct dataset_entry *entries;
	int64_t gears[GEAR_KINDS][ACL_MAX_DIM_CNT];
};

/* Give @entry a descriptor. */
aclError dataset_describe(struct dataset_entry *entry, aclDataType type, int rank,
			  const int64_t *dims);

/* How many plans a model keeps beside its first. */
#define RESHAPED_PLANS 4

/**
 * struct model - a loaded model
 * @id: never 0, and never used again.
 * @context: where it was loaded.
 * @onnx: the file.
 * @inputs: how many.
 * @outputs: how many.
 * @is_open: an input has an open dimension, so a dataset may choose a gear in one more buffer.
 * @gears: if any are declared.
 * @plan: for the largest of those, with every other open dimension 1.
 * @reshaped: for the other shapes that datasets last asked for, newest first; or 0.
 * @latest: whichever plan was last chosen.
 * @stream: for blocking executions, or 0 until one needs it.
 */
struct model {
	uint32_t id;
	vaccel_context_t context;
	vaccel_model_t onnx;
	size_t inputs;
	size_t outputs;
	bool is_open;
	struct gears gears;
	vaccel_plan_t plan;
	vaccel_plan_t reshaped[RESHAPED_PLANS];
	vaccel_plan_t latest;
	vaccel_stream_t stream;
};

/* Take a model's lock, which keeps it loaded. It is never held while waiting for the device. */
aclError model_lock(uint32_t id, struct model **model);
/* The same for a model that must be in this thread's @context. */
aclError model_lock_in(uint32_t id, vaccel_context_t context, struct model **model);
void model_unlock(struct model *model);

/* Set the model's latest plan to one for the shapes that @input asks for. */
aclError choose_plan(struct model *model, const struct dataset *input);

/* gears.c. These need only the model's file and its count of inputs. */

/* A bit for each open axis of an input that a gear of @kind sets. */
uint32_t geared_axes(const struct model *model, size_t index, enum gear_kind kind);
/* How many values a gear of @kind has; 0 if no open dimension of the model suits it. */
size_t gear_width(const struct model *model, enum gear_kind kind);
void apply_gear(const struct model *model, enum gear_kind kind, const int64_t *gear,
		struct vaccel_array *arrays);
/* Free the values afterwards, even on failure. */
aclError read_gears(struct model *model);
/* The inputs at the largest gear, to be freed; NULL with no gears. */
aclError largest_shapes(const struct model *model, struct vaccel_array **shapes);

#endif
