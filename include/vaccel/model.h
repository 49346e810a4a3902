/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_MODEL_H
#define VACCEL_MODEL_H

#include <vaccel/runtime.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Models
 *
 * A model is an ONNX file. Opening and describing one needs no device. A plan is
 * a model made ready for one context and one set of input shapes; the plans of a
 * model in one context share its weights, which are loaded once.
 *
 * Three errors have a meaning of their own here:
 *
 * - ``ENOEXEC``: not an ONNX model, or a damaged one.
 * - ``EOPNOTSUPP``: a node or a type that is not supported.
 * - ``ENODATA``: a shape depends on the values of an input, and none were given.
 */
typedef VACCEL_HANDLE vaccel_model_t;
typedef VACCEL_HANDLE vaccel_plan_t;

/**
 * struct vaccel_array - a row-major array in host memory
 * @type: an &enum vaccel_type. When passed in, VACCEL_TYPE_NONE means plain bytes:
 *	the type is the model's, and the shape follows from @bytes.
 * @rank: how many of @dims count.
 * @dims: the shape.
 * @data: the elements.
 * @bytes: their size. When passed in with a type, it may be 0.
 */
struct vaccel_array {
	uint32_t type;
	uint32_t rank;
	int64_t dims[VACCEL_MAX_RANK];
	void *data;
	uint64_t bytes;
};

/* Open a model with unsupported nodes too, so that they can be listed. */
#define VACCEL_MODEL_INSPECT (1U << 0)

/*
 * The file may have any name. It stays open, and must not be rewritten meanwhile.
 * Return: 0, the errno of a file that cannot be read, -ENOEXEC, -EOPNOTSUPP, -ENOSPC for too many
 * inputs and outputs, or -EINVAL for unknown flags.
 */
int vaccel_model_open(const char *path, unsigned int flags, vaccel_model_t *model);

/* @data is copied. Such a model can have no external weights. Return: as vaccel_model_open(). */
int vaccel_model_open_memory(const void *data, size_t size, unsigned int flags,
			     vaccel_model_t *model);

/* Its plans and inference sets live on. Return: 0 or -EBADF. */
int vaccel_model_close(vaccel_model_t model);

/**
 * struct vaccel_model_info - a model; its texts last until it is closed
 * @size: of this structure.
 * @inputs: how many inputs it needs, weights aside.
 * @outputs: how many it gives.
 * @weights: how many more inputs have an initializer, and can be overridden.
 * @nodes: how many its main graph has.
 * @unsupported: how many reasons there are not to run it.
 * @opset: the version of ONNX's own operators.
 * @name: its path, or "model in memory".
 * @producer: the program that wrote it.
 * @weight_bytes: the size of its initializers.
 */
struct vaccel_model_info {
	uint32_t size;
	uint32_t inputs;
	uint32_t outputs;
	uint32_t weights;
	uint32_t nodes;
	uint32_t unsupported;
	int64_t opset;
	const char *name;
	const char *producer;
	uint64_t weight_bytes;
};

/* Return: 0 or -EBADF. */
int vaccel_model_get_info(vaccel_model_t model, struct vaccel_model_info *info);

/*
 * One line that names a node, an input or an output, and says why it is not supported.
 * Return: 0, -EBADF, or -EINVAL if there is no such @index.
 */
int vaccel_model_get_unsupported(vaccel_model_t model, size_t index, const char **text);

/**
 * vaccel_model_get_external_files() - the files that hold a model's external weights
 * @model: the model.
 * @paths: out: the first @room of their paths, which last until the model is closed.
 * @room: of @paths; may be 0.
 * @count: out: how many files there are.
 *
 * A file that only a node or a subgraph names is listed once a plan has used it.
 *
 * Return: 0, -EBADF or -EINVAL.
 */
int vaccel_model_get_external_files(vaccel_model_t model, const char **paths, size_t room,
				    size_t *count);

enum vaccel_port_kind {
	VACCEL_PORT_INPUT,
	VACCEL_PORT_OUTPUT,
	VACCEL_PORT_WEIGHT,
};

/**
 * struct vaccel_port_info - an input, an output or a weight that can be overridden
 * @size: of this structure.
 * @type: an &enum vaccel_type.
 * @name: as in the file.
 * @rank: -1 if the model does not say.
 * @dims: -1 where the model leaves one open. A plan leaves none open.
 * @symbols: the name of each open dimension, such as "batch", or NULL.
 * @bytes: its size, or 0 if the shape is open.
 */
struct vaccel_port_info {
	uint32_t size;
	uint32_t type;
	const char *name;
	int32_t rank;
	int64_t dims[VACCEL_MAX_RANK];
	const char *symbols[VACCEL_MAX_RANK];
	uint64_t bytes;
};

/* Return: 0, -EBADF, or -EINVAL if there is no such @kind or @index. */
int vaccel_model_get_port(vaccel_model_t model, enum vaccel_port_kind kind, size_t index,
			  struct vaccel_port_info *info);

/* Return: 0, -EBADF, or -ENOENT if no port of this kind has the name. */
int vaccel_model_find_port(vaccel_model_t model, enum vaccel_port_kind kind, const char *name,
			   size_t *index);

/*
 * Replace a weight, in plans made from now on. @array is copied.
 * Return: 0, -EBADF, or -EINVAL for a bad @index, type, shape or size.
 */
int vaccel_model_set_weight(vaccel_model_t model, size_t index, const struct vaccel_array *array);

/**
 * struct vaccel_plan_info - a plan
 * @size: of this structure.
 * @operations: how many the device runs for one inference.
 * @weight_bytes: device memory for the constants that it uses.
 * @work_bytes: device memory for each execution under way.
 */
struct vaccel_plan_info {
	uint32_t size;
	uint32_t operations;
	uint64_t weight_bytes;
	uint64_t work_bytes;
};

/*
 * What a plan would need, but for the padding of packed weights. Needs no device.
 * Return: as vaccel_plan_create().
 */
int vaccel_model_measure(vaccel_model_t model, const struct vaccel_array *inputs, size_t count,
			 struct vaccel_plan_info *info);

/**
 * vaccel_plan_create() - make a model ready for inputs of given shapes
 * @model: the model.
 * @context: holds the weights.
 * @inputs: one for each input, or NULL to make every open dimension 1. Their data
 *	may be NULL, and is read only where a shape or a branch depends on it: the
 *	plan is then for those values alone.
 * @count: how many.
 * @plan: out.
 *
 * Return: 0, -EBADF, -EINVAL for inputs that the model does not take, -ERANGE for an index out of
 * range in a constant, -ENODATA, -EOPNOTSUPP, -ENOEXEC, or the errno of a file of weights. The text
 * names the input or the node.
 */
int vaccel_plan_create(vaccel_model_t model, vaccel_context_t context,
		       const struct vaccel_array *inputs, size_t count, vaccel_plan_t *plan);

/* Queued executions still run. Return: 0 or -EBADF. */
int vaccel_plan_destroy(vaccel_plan_t plan);

/* Return: 0 or -EBADF. */
int vaccel_plan_get_info(vaccel_plan_t plan, struct vaccel_plan_info *info);

/* Return: as vaccel_model_get_port(). */
int vaccel_plan_get_port(vaccel_plan_t plan, enum vaccel_port_kind kind, size_t index,
			 struct vaccel_port_info *info);

/**
 * vaccel_plan_execute() - queue one inference, as one command
 * @plan: may be under way on any number of streams.
 * @stream: on the plan's device.
 * @buffers: the inputs and then the outputs, row-major, in device or pinned memory.
 * @sizes: the size of each; one that is too small is refused. May be NULL.
 * @count: how many.
 *
 * Return: as vaccel_launch(), or -EINVAL for a wrong @count, or a buffer that is NULL, too small or
 * not aligned for its type.
 */
int vaccel_plan_execute(vaccel_plan_t plan, vaccel_stream_t stream, void *const *buffers,
			const size_t *sizes, size_t count);

/* Told of one operation: its node, its name, its description and the device's time. */
typedef void (*vaccel_profile_fn)(void *data, const char *node, const char *name,
				  const struct vaccel_op *op, int64_t ns);

/*
 * Run one inference an operation at a time, wait for it, and call @fn for each.
 * Return: as vaccel_plan_execute(), or a wait's errors.
 */
int vaccel_plan_profile(vaccel_plan_t plan, vaccel_stream_t stream, void *const *buffers,
			size_t count, vaccel_profile_fn fn, void *data);

VACCEL_END_DECLS

#endif
