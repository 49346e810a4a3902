// SPDX-License-Identifier: MIT
/*
 * protobuf-c copies every byte string, and recurses as deep as a file tells it to. So a file is
 * first skimmed into a small copy: tensors' bytes are replaced by their place in the file, what we
 * never read is left out, and deep nesting is refused.
 */
#include <stdlib.h>
#include <string.h>

#include "device/base.h"
#include "onnx.h"
#include "runtime/error.h"

#define MAX_DEPTH 64
#define LENGTH_SIZE 5

/**
 * struct skim - a walk over a file
 * @file: its first byte.
 * @at: the next to read.
 * @out: the copy, or NULL while its size is being found.
 * @used: bytes of the copy so far.
 */
struct skim {
	const uint8_t *file;
	const uint8_t *at;
	uint8_t *out;
	size_t used;
};

static int damaged(const struct skim *skim, const char *what)
{
	return vrt_fail(-ENOEXEC, "not an ONNX model, or a damaged one: %s at byte %td", what,
			skim->at - skim->file);
}

static bool take_varint(struct skim *skim, const uint8_t *end, uint64_t *value)
{
	*value = 0;
	for (unsigned int shift = 0; shift < 64 && skim->at < end; shift += 7) {
		*value |= (uint64_t)(*skim->at & 0x7f) << shift;
		if (!(*skim->at++ & 0x80))
			return true;
	}
	return false;
}

static void put(struct skim *skim, const void *data, size_t size)
{
	if (skim->out)
		memcpy(skim->out + skim->used, data, size);
	skim->used += size;
}

/* Fill in a length that was left open, padded to a fixed size as a varint may be. */
static void put_length(struct skim *skim, size_t place)
{
	size_t length = skim->used - place - LENGTH_SIZE;

	for (unsigned int i = 0; skim->out && i < LENGTH_SIZE; i++)
		skim->out[place + i] = (length >> 7 * i & 0x7f) | (i < LENGTH_SIZE - 1 ? 0x80 : 0);
}

static void put_range(struct skim *skim, uint64_t size)
{
	const uint8_t raw_data[] = { 9 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
				     sizeof(struct onnx_range) };
	struct onnx_range range = { skim->at - skim->file, size };

	put(skim, raw_data, sizeof(raw_data));
	put(skim, &range, sizeof(range));
}

/* Packed floats are laid out just as raw bytes are. */
static bool holds_elements(const ProtobufCFieldDescriptor *field)
{
	return !strcmp(field->name, "raw_data") || !strcmp(field->name, "float_data") ||
	       !strcmp(field->name, "double_data");
}

/* Read a field's key, and its length if it has one: @size bytes of it then remain. */
static int take_field(struct skim *skim, const uint8_t *end, uint64_t *key, uint64_t *size)
{
	if (!take_varint(skim, end, key) || *key < 8 || *key > UINT32_MAX)
		return damaged(skim, "no field");
	switch (*key & 7) {
	case PROTOBUF_C_WIRE_TYPE_VARINT:
	case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
		if (!take_varint(skim, end, size))
			return damaged(skim, "a truncated number");
		if ((*key & 7) == PROTOBUF_C_WIRE_TYPE_VARINT)
			*size = 0;
		break;
	case PROTOBUF_C_WIRE_TYPE_64BIT:
		*size = 8;
		break;
	case PROTOBUF_C_WIRE_TYPE_32BIT:
		*size = 4;
		break;
	default:
		return damaged(skim, "no field");
	}
	return *size > (size_t)(end - skim->at) ? damaged(skim, "a truncated field") : 0;
}

static int skim_message(struct skim *skim, const uint8_t *end,
			const ProtobufCMessageDescriptor *message, unsigned int depth)
{
	if (depth > MAX_DEPTH)
		return damaged(skim, "messages nested more than 64 deep");
	while (skim->at < end) {
		const ProtobufCFieldDescriptor *field;
		const uint8_t *start = skim->at;
		uint64_t key, size = 0;
		int err = take_field(skim, end, &key, &size);
		bool sized = (key & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;

		if (err)
			return err;
		field = protobuf_c_message_descriptor_get_field(message, key >> 3);
		if (!field || !strcmp(field->name, "doc_string")) {
			skim->at += size;
		} else if (sized && field->type == PROTOBUF_C_TYPE_MESSAGE) {
			size_t place;

			do
				put(skim, start, 1);
			while (*start++ & 0x80);
			place = skim->used;
			skim->used += LENGTH_SIZE;
			err = skim_message(skim, skim->at + size, field->descriptor, depth + 1);
			if (err)
				return err;
			put_length(skim, place);
		} else if (sized && holds_elements(field)) {
			put_range(skim, size);
			skim->at += size;
		} else {
			skim->at += size;
			put(skim, start, skim->at - start);
		}
	}
	return 0;
}

static void *allocate(void *arena, size_t size)
{
	return arena_alloc(arena, 1, size);
}

static void keep(void *arena __always_unused, void *data __always_unused)
{
}

ProtobufCAllocator onnx_allocator(struct arena *arena)
{
	return (ProtobufCAllocator){ allocate, keep, arena };
}

int onnx_parse(struct onnx *onnx, const uint8_t *data, size_t size)
{
	ProtobufCAllocator allocator = onnx_allocator(&onnx->arena);
	struct skim skim = { data, data, NULL, 0 };
	int err = skim_message(&skim, data + size, &onnx__model_proto__descriptor, 0);
	Onnx__ModelProto *proto;

	if (err)
		return err;
	if (skim.used > ARENA_LIMIT)
		return vrt_fail(-ENOSPC, "its graph takes more than %lu bytes", ARENA_LIMIT);
	skim = (struct skim){ data, data, malloc(skim.used + 1), 0 };
	if (!skim.out)
		return vrt_no_memory();
	err = skim_message(&skim, data + size, &onnx__model_proto__descriptor, 0);
	proto = err ? NULL : onnx__model_proto__unpack(&allocator, skim.used, skim.out);
	free(skim.out);
	if (onnx->arena.shortage)
		return arena_refusal(&onnx->arena);
	if (!proto || !proto->graph)
		return vrt_fail(-ENOEXEC, "not an ONNX model, or a damaged one: it has no graph");
	onnx->proto = proto;
	onnx_index(proto);
	return onnx_sort_nodes(proto);
}
