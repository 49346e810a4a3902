/* SPDX-License-Identifier: MIT */
/*
 * An ONNX file: its messages, and where its tensors are.
 *
 * Weights are never parsed. They stay in their files, and are read straight into the memory that
 * needs them. They are read and not mapped, so that a file which is cut short gives an error and no
 * SIGBUS, and its pages do not count as the process's own.
 */
#ifndef VRT_MODEL_ONNX_H
#define VRT_MODEL_ONNX_H

#include <sys/stat.h>

#include "model/arena.h"
#include "model/shape.h"
#include "onnx.pb-c.h"

/**
 * struct onnx_file - the model's own file, or one with external weights
 * @next: the model's other files.
 * @name: for messages.
 * @path: where to open it again, if @fd is -1.
 * @fd: a descriptor.
 * @stat: as it was when it was opened.
 */
struct onnx_file {
	struct onnx_file *next;
	const char *name;
	const char *path;
	int fd;
	struct stat stat;
};

/**
 * struct onnx - a parsed file; once loaded, it is only read
 * @arena: holds all the rest.
 * @proto: the messages. The raw_data of each tensor is a &struct onnx_range. Nodes are in an order
 *	in which they can run, and values with equal names have the same pointer to it.
 * @path: as given, or NULL for a model from memory.
 * @file: the model's own, and the head of the list of all.
 * @external: the others, by location.
 */
struct onnx {
	struct arena arena;
	const Onnx__ModelProto *proto;
	const char *path;
	struct onnx_file file;
	struct names external;
};

struct onnx_range {
	uint64_t offset;
	uint64_t size;
};

/**
 * struct onnx_tensor - a tensor whose description agrees with its data
 * @proto: its message, which holds the elements if @file is NULL.
 * @type: of its elements.
 * @shape: its shape.
 * @file: holds the elements.
 * @range: where; the size is always set.
 */
struct onnx_tensor {
	const Onnx__TensorProto *proto;
	enum vaccel_type type;
	struct shape shape;
	const struct onnx_file *file;
	struct onnx_range range;
};

/* @onnx starts zeroed, and must be closed even if opening fails. */
int onnx_open(struct onnx *onnx, const char *path);
int onnx_open_memory(struct onnx *onnx, const void *data, size_t size);
void onnx_close(struct onnx *onnx);

ProtobufCAllocator onnx_allocator(struct arena *arena);
int onnx_parse(struct onnx *onnx, const uint8_t *data, size_t size);

/* order.c: sort every graph, and intern its names. -ENOEXEC for a cycle, or -ENOMEM. */
int onnx_sort_nodes(Onnx__ModelProto *model);

/* lookup.c: the first makes a model ready for the others, which give NULL if there is none. */
void onnx_index(Onnx__ModelProto *model);
const Onnx__FunctionProto *onnx_find_function(const struct onnx *onnx, const Onnx__NodeProto *call);
const Onnx__AttributeProto *onnx_find_attribute(Onnx__AttributeProto *const *attributes,
						size_t count, const char *name);

/* The file at @location beside the model, which is opened the first time. */
int onnx_external_file(struct onnx *onnx, const char *location, const struct onnx_file **file);
int onnx_file_read(const struct onnx_file *file, struct onnx_range range, void *data);

/* VACCEL_TYPE_NONE if the device has no such type; and ONNX's name for any. */
enum vaccel_type onnx_type(int64_t data_type);
const char *onnx_type_name(int64_t data_type);

int onnx_tensor_locate(struct onnx *onnx, const Onnx__TensorProto *proto,
		       struct onnx_tensor *tensor);
int onnx_tensor_read(const struct onnx_tensor *tensor, void *data);

/* A text that may be missing from its message. */
static inline const char *onnx_text(const char *text)
{
	return text ? text : "";
}

static inline bool onnx_is_own_domain(const char *domain)
{
	return !domain || !*domain || !__builtin_strcmp(domain, "ai.onnx");
}

#endif
