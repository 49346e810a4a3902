// SPDX-License-Identifier: MIT
/*
 * Constants go from the file to the device through two small pinned buffers: the host fills one
 * while the device copies or packs the other. Large weights go in chunks, so that there is never a
 * second copy of them.
 */
#include <stdlib.h>
#include <vaccel/check.h>

#include "weights.h"

#define CHUNK_SIZE (1UL << 20)
/* Packed weights can be cut along their outputs at multiples of this. */
#define PACK_UNIT 64
/* A chunk that is not one run in the file has runs of at least this many bytes. */
#define LEAST_RUN (16 << 10)
/* Weights that are at most one part in this many of their buffer are staged without the rest. */
#define SMALL_PART 8

struct stage {
	char *memory;
	size_t size;
	vaccel_event_t free;
};

/**
 * struct uploader - the filling of one slab
 * @ir: has the constants.
 * @slab: gets them.
 * @device: where it is.
 * @uploads: one for each of its weights.
 * @stream: of its own, so that a failure harms nothing else.
 * @stages: the pinned buffers.
 * @current: which of them is being filled.
 * @used: bytes of that one.
 */
struct uploader {
	struct ir *ir;
	const struct slab *slab;
	int device;
	const struct upload *uploads;
	vaccel_stream_t stream;
	struct stage stages[2];
	unsigned int current;
	size_t used;
};

static char *stage_room(struct uploader *uploader, size_t size)
{
	struct stage *stage = &uploader->stages[uploader->current];
	struct ir *ir = uploader->ir;

	size = ALIGN(size, 64);
	if (uploader->used + size > stage->size) {
		ir_check(ir, vaccel_event_record(stage->free, uploader->stream));
		uploader->current ^= 1;
		uploader->used = 0;
		stage = &uploader->stages[uploader->current];
		if (stage->memory)
			ir_check(ir, vaccel_event_synchronize(stage->free, VACCEL_FOREVER));
	}
	if (size > stage->size || (!uploader->used && stage->size > 2 * max(size, CHUNK_SIZE))) {
		vaccel_free(stage->memory);
		stage->memory = NULL;
		stage->size = max(size, min(uploader->slab->size, CHUNK_SIZE));
		ir_check(ir, memory_alloc(uploader->slab->context, stage->size, VACCEL_MEMORY_HOST,
					  &stage->memory));
	}
	uploader->used += size;
	return stage->memory + uploader->used - size;
}

static char *stage_whole(struct uploader *uploader, struct buffer *buffer)
{
	char *staged = stage_room(uploader, buffer->size);

	ir_evaluate(uploader->ir, buffer, staged);
	return staged;
}

static bool is_large_in_file(const struct buffer *buffer)
{
	return buffer->size > CHUNK_SIZE && buffer->tensor && buffer->tensor->file;
}

static void read_part(const struct value *x, uint64_t offset, size_t size, void *data)
{
	const struct onnx_tensor *tensor = x->buffer->tensor;
	struct onnx_range range = { tensor->range.offset + offset, size };

	ir_check(x->ir, onnx_file_read(tensor->file, range, data));
}

static void copy(struct uploader *uploader, const struct value *x, char *to)
{
	size_t size = x->buffer->size, chunk = is_large_in_file(x->buffer) ? CHUNK_SIZE : size;

	for (size_t at = 0; at < size; at += chunk) {
		char *staged;

		chunk = min(chunk, size - at);
		if (chunk == size) {
			staged = stage_whole(uploader, x->buffer);
		} else {
			staged = stage_room(uploader, chunk);
			read_part(x, at, chunk, staged);
		}
		ir_check(x->ir, vaccel_copy_async(uploader->stream, to + at, staged, chunk));
	}
}

/* Pack @plain as the weights of @op, and return how many bytes that makes. */
static size_t pack(struct uploader *uploader, const struct vaccel_op *op,
		   const struct vaccel_tensor *plain, char *to)
{
	struct vaccel_op packing;
	size_t size;

	vaccel_op_init(&packing, VACCEL_OP_PACK, 2);
	ir_check(uploader->ir, vaccel_pack_layout(uploader->device, op, packing.operands, &size));
	packing.operands[0].addr = (uintptr_t)to;
	packing.operands[1] = *plain;
	ir_check(uploader->ir, vaccel_launch(uploader->stream, &packing));
	return size;
}

/* How many outputs go in a chunk of the weights, or 0 if they must go whole. */
static int64_t chunk_outputs(const struct step *step, unsigned int axis)
{
	const struct value *x = step->operands[2];
	size_t size = vaccel_type_size(x->type), each = ir_elements(x) / x->dims[axis];
	int64_t outputs = roundup(CHUNK_SIZE / size / each + 1, PACK_UNIT);

	if (!is_large_in_file(x->buffer) || ir_elements(x) * size != x->buffer->size || x->offset ||
	    (ir_is_convolution(&step->op) ? step->op.flags || step->op.conv.groups > 1 :
					    x->rank > 2))
		return 0;
	for (unsigned int i = 0; i < x->rank; i++)
		if (x->strides[i] <= 0)
			return 0;
	if (x->strides[axis] == (int64_t)each)
		return max(outputs - PACK_UNIT, (int64_t)PACK_UNIT);
	return x->rank == 2 && x->strides[axis] == 1 ? max_t(int64_t, outputs, LEAST_RUN / size) :
						       0;
}

static struct vaccel_tensor stage_chunk(struct uploader *uploader, const struct value *chunk,
					unsigned int axis)
{
	size_t size = vaccel_type_size(chunk->type), run = chunk->dims[axis] * size;
	char *staged = stage_room(uploader, ir_elements(chunk) * size);
	struct vaccel_tensor plain = ir_tensor(chunk);

	plain.addr = (uintptr_t)staged;
	if (chunk->strides[axis] == ir_elements(chunk) / chunk->dims[axis]) {
		read_part(chunk, chunk->offset, ir_elements(chunk) * size, staged);
		return plain;
	}
	for (int64_t row = 0; row < chunk->dims[0]; row++)
		read_part(chunk, chunk->offset + row * chunk->strides[0] * size, run,
			  staged + row * run);
	plain.strides[0] = chunk->dims[axis];
	return plain;
}

static void pack_weights(struct uploader *uploader, struct step *step, char *to)
{
	const struct value *x = step->operands[2];
	unsigned int axis = ir_is_convolution(&step->op) ? 0 : x->rank - 1;
	int64_t outputs = chunk_outputs(step, axis);
	struct vaccel_op op = *ir_describe(step);
	struct vaccel_tensor plain = op.operands[2];

	if (ir_elements(x) * vaccel_type_size(x->type) <= x->buffer->size / SMALL_PART) {
		x = ir_copy(x);
		plain = ir_tensor(x);
	}
	if (!outputs || outputs >= x->dims[axis]) {
		plain.addr += (uintptr_t)stage_whole(uploader, x->buffer);
		pack(uploader, &op, &plain, to);
		return;
	}
	op.count = 3;
	for (int64_t at = 0; at < x->dims[axis]; at += outputs) {
		int64_t count = min(outputs, x->dims[axis] - at);

		op.operands[2] = stage_chunk(uploader, ir_slice(x, axis, at, count, 1), axis);
		op.operands[0].dims[axis ? op.operands[0].rank - 1 : 1] = count;
		to += pack(uploader, &op, &op.operands[2], to);
	}
}

/* The largest go first, so that the stages are small again by the time that the slab is full. */
static int compare_uploads(const void *a, const void *b)
{
	size_t first = ((const struct upload *)a)->value->buffer->size;
	size_t second = ((const struct upload *)b)->value->buffer->size;

	return (first < second) - (first > second);
}

static void run(struct ir *ir, void *data)
{
	struct uploader *uploader = data;
	const struct slab *slab = uploader->slab;

	ir_check(ir, vaccel_stream_create(slab->context, NULL, &uploader->stream));
	for (unsigned int i = 0; i < ARRAY_SIZE(uploader->stages); i++)
		ir_check(ir, vaccel_event_create(0, &uploader->stages[i].free));
	for (size_t i = 0; i < slab->count; i++) {
		const struct upload *upload = &uploader->uploads[i];

		if (upload->step)
			pack_weights(uploader, upload->step, slab->memory + upload->offset);
		else
			copy(uploader, upload->value, slab->memory + upload->offset);
	}
	ir_check(ir, vaccel_stream_synchronize(uploader->stream, VACCEL_FOREVER));
}

int upload_all(struct ir *ir, const struct slab *slab, int device, struct upload *uploads)
{
	struct uploader uploader = { ir, slab, device, uploads };
	enum vaccel_wait_reason outer;
	int err;

	qsort(uploads, slab->count, sizeof(*uploads), compare_uploads);
	outer = vaccel_check_set_wait_reason(VACCEL_WAIT_FOR_LIBRARY);
	err = ir_try(ir, run, &uploader);
	vaccel_check_set_wait_reason(outer);
	if (!uploader.stream)
		return err;
	/* After a failure, work may still be queued. */
	vaccel_record_stream(slab->memory, uploader.stream);
	for (unsigned int i = 0; i < ARRAY_SIZE(uploader.stages); i++) {
		struct stage *stage = &uploader.stages[i];

		if (stage->memory)
			vaccel_record_stream(stage->memory, uploader.stream);
		vaccel_free(stage->memory);
		if (stage->free)
			vaccel_event_destroy(stage->free);
	}
	vaccel_stream_destroy(uploader.stream);
	return err;
}
