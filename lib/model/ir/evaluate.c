// SPDX-License-Identifier: MIT
/*
 * Steps run on the calling thread by the device's own arithmetic. So a folded constant is what the
 * device would have computed, and a model can be measured with no device.
 *
 * A loop that depends on its own results is evaluated at every turn, and must not start from its
 * first turn each time. So small results are kept for good. A large one is freed after its last
 * use, unless it has had to be computed before or depends on an input: then it goes into a cache.
 */
#include <stdlib.h>

#include "backend/embedded.h"
#include "device/compute/compute.h"
#include "ir.h"

/* Results up to this size are kept for good. */
#define KEEP_SIZE 4096
/* What the cache may hold of earlier evaluations' results, and with those of the present one. */
#define CACHE_SIZE (32ULL << 20)
#define MAX_CACHE_SIZE (1ULL << 30)
/* What it may hold of results that depend on an input, such as a detector's feature maps. */
#define FEATURE_CACHE_SIZE (256ULL << 20)
/* What one evaluation may have in use at once, beside its result. */
#define MAX_SIZE (4ULL << 30)

struct list {
	void **items;
	size_t count;
	size_t capacity;
};

/**
 * struct evaluator - the state of an evaluation, kept here so that a failure loses nothing
 * @visit: counts evaluations.
 * @buffers: those that the present one has reached.
 * @steps: those that it runs.
 * @cache: large results that are not in use, the least recently used first.
 * @cached: their size.
 * @in_use: the size of the other large results.
 * @scratch: for the arithmetic.
 * @best_isa: this CPU's.
 * @reading: the cast by which ir_read() gets its elements. It is no step of the model.
 */
struct evaluator {
	unsigned int visit;
	struct list buffers;
	struct list steps;
	TAILQ_HEAD(, buffer) cache;
	uint64_t cached;
	uint64_t in_use;
	struct vdev_scratch scratch;
	enum vaccel_isa best_isa;
	struct {
		struct step step;
		struct ir_writer writer;
		struct buffer buffer;
		struct value value;
	} reading;
};

static struct evaluator *evaluator_of(struct ir *ir)
{
	if (!ir->evaluator) {
		ir->evaluator = ir_alloc(ir, 1, sizeof(*ir->evaluator));
		TAILQ_INIT(&ir->evaluator->cache);
		ir->evaluator->best_isa = vrt_best_isa();
		ir->evaluator->scratch.mem = aligned_alloc(4096, VDEV_SCRATCH_SIZE);
		if (!ir->evaluator->scratch.mem)
			ir_throw(ir, vrt_no_memory());
	}
	return ir->evaluator;
}

static void append(struct ir *ir, struct list *list, void *item)
{
	if (list->count == list->capacity) {
		void **items = ir_alloc(ir, list->capacity * 2 + 16, sizeof(*items));

		if (list->count)
			memcpy(items, list->items, list->count * sizeof(*items));
		list->items = items;
		list->capacity = list->capacity * 2 + 16;
	}
	list->items[list->count++] = item;
}

static void reach(struct ir *ir, struct buffer *buffer)
{
	struct evaluator *evaluator = ir->evaluator;

	if (buffer->place == IR_INPUT && buffer->size) {
		if (!buffer->data)
			ir_fail(ir, -ENODATA, "needs the values of input \"%s\" to be planned",
				buffer->name);
		buffer->specialized = true;
	}
	if (buffer->visit != evaluator->visit) {
		append(ir, &evaluator->buffers, buffer);
		buffer->visit = evaluator->visit;
		if (buffer->on_heap) {
			TAILQ_REMOVE(&evaluator->cache, buffer, in_cache);
			evaluator->cached -= buffer->size;
			evaluator->in_use += buffer->size;
		}
	}
	buffer->uses++;
}

static int compare_steps(const void *a, const void *b)
{
	return (int)(*(struct step *const *)a)->id - (int)(*(struct step *const *)b)->id;
}

static void find_steps(struct ir *ir, struct buffer *result)
{
	struct evaluator *evaluator = ir->evaluator;

	evaluator->visit++;
	evaluator->buffers.count = 0;
	evaluator->steps.count = 0;
	reach(ir, result);
	for (size_t at = 0; at < evaluator->buffers.count; at++) {
		const struct buffer *buffer = evaluator->buffers.items[at];

		if (buffer->data)
			continue;
		for (struct ir_writer *writer = buffer->writers; writer; writer = writer->next) {
			struct step *step = writer->step;

			if (step->visit == evaluator->visit)
				continue;
			step->visit = evaluator->visit;
			append(ir, &evaluator->steps, step);
			for_each_operand(i, step) reach(ir, step->operands[i]->buffer);
		}
	}
	if (evaluator->steps.count)
		qsort(evaluator->steps.items, evaluator->steps.count, sizeof(void *),
		      compare_steps);
}

static void set_data(struct ir *ir, struct buffer *buffer, void *memory)
{
	buffer->data = memory;
	if (buffer->tensor)
		ir_check(ir, onnx_tensor_read(buffer->tensor, memory));
}

static void give_memory(struct ir *ir, struct buffer *buffer)
{
	void *memory;

	if (buffer->data)
		return;
	if (buffer->size <= KEEP_SIZE || buffer->decided) {
		set_data(ir, buffer, ir_alloc(ir, 1, buffer->size));
		return;
	}
	ir->evaluator->in_use += buffer->size;
	if (ir->evaluator->in_use > MAX_SIZE)
		ir_fail(ir, -ENOMEM, "computing a constant takes more than %llu MiB, the limit",
			MAX_SIZE >> 20);
	memory = malloc(buffer->size);
	if (!memory)
		ir_throw(ir, vrt_no_memory());
	buffer->on_heap = true;
	set_data(ir, buffer, memory);
}

static void free_data(struct buffer *buffer)
{
	if (!buffer->on_heap)
		return;
	free((void *)buffer->data);
	buffer->data = NULL;
	buffer->on_heap = false;
}

/* What the cache may hold while @oldest is in it. */
static uint64_t cache_limit(const struct evaluator *evaluator, const struct buffer *oldest)
{
	if (oldest->visit == evaluator->visit && oldest->evaluations > 1)
		return MAX_CACHE_SIZE;
	return oldest->constant ? CACHE_SIZE : FEATURE_CACHE_SIZE;
}

static void add_to_cache(struct evaluator *evaluator, struct buffer *buffer)
{
	TAILQ_INSERT_TAIL(&evaluator->cache, buffer, in_cache);
	evaluator->cached += buffer->size;
	while ((buffer = TAILQ_FIRST(&evaluator->cache)) &&
	       evaluator->cached > cache_limit(evaluator, buffer)) {
		TAILQ_REMOVE(&evaluator->cache, buffer, in_cache);
		evaluator->cached -= buffer->size;
		free_data(buffer);
	}
}

static void end_use(struct evaluator *evaluator, struct buffer *buffer)
{
	if (--buffer->uses)
		return;
	buffer->evaluations++;
	if (buffer->on_heap) {
		evaluator->in_use -= buffer->size;
		if (buffer->evaluations > 1 || !buffer->constant)
			add_to_cache(evaluator, buffer);
		else
			free_data(buffer);
	}
}

/* Comparisons, sorts and casts of floating numbers that depend on an input. */
static void note_decisions(struct step *step)
{
	const struct value *x = step->operands[1];

	if (!ir_is_float(x->type) &&
	    (step->op.code != VACCEL_OP_BINARY || !ir_is_float(step->operands[2]->type)))
		return;
	for_each_operand(i, step)
	{
		const struct value *y = step->operands[i];

		if (step->writes & BIT(i) && !y->buffer->constant && !y->buffer->data)
			y->buffer->decided = y->type == VACCEL_TYPE_BOOL ||
					     y->type == VACCEL_TYPE_I32 ||
					     y->type == VACCEL_TYPE_I64;
	}
}

void ir_adopt_decisions(struct ir *ir)
{
	for_each_step(step, ir)
	{
		for_each_operand(i, step)
		{
			struct buffer *buffer = step->operands[i]->buffer;
			struct value *adopted;

			if (!buffer->decided || step->writes & BIT(i))
				continue;
			if (!buffer->decision)
				buffer->decision = ir_literal(ir, VACCEL_TYPE_U8,
							      SHAPE(buffer->size), buffer->data)
							   ->buffer;
			adopted = ir_view(step->operands[i]);
			adopted->buffer = buffer->decision;
			step->operands[i] = adopted;
		}
	}
}

static void run(struct ir *ir, struct step *step)
{
	struct vdev_work work = { .op = *ir_describe(step), .isa = VACCEL_ISA_PORTABLE };

	/* Constants are the same on every machine. The rest may be most of a network. */
	if (!step->operands[1]->buffer->constant)
		work.isa = ir->evaluator->best_isa;
	note_decisions(step);
	for_each_operand(i, step) give_memory(ir, step->operands[i]->buffer);
	for_each_operand(i, step)
		work.data[i] = (char *)step->operands[i]->buffer->data + step->operands[i]->offset;
	if (vdev_op_run(&work, &ir->evaluator->scratch)) {
		ir->node = step->node;
		ir_fail(ir, -ERANGE, "an index is out of range");
	}
	for_each_operand(i, step) end_use(ir->evaluator, step->operands[i]->buffer);
}

void ir_evaluate(struct ir *ir, struct buffer *buffer, void *data)
{
	struct evaluator *evaluator = evaluator_of(ir);

	find_steps(ir, buffer);
	if (buffer->data) {
		memcpy(data, buffer->data, buffer->size);
	} else {
		set_data(ir, buffer, data);
		for (size_t i = 0; i < evaluator->steps.count; i++)
			run(ir, evaluator->steps.items[i]);
		buffer->data = NULL;
	}
	end_use(evaluator, buffer);
}

void ir_evaluator_free(struct ir *ir)
{
	struct evaluator *evaluator = ir->evaluator;
	struct buffer *buffer;

	if (!evaluator)
		return;
	TAILQ_FOREACH(buffer, &evaluator->cache, in_cache)
		free_data(buffer);
	/* An evaluation that failed has left its results in use. */
	for (size_t i = 0; i < evaluator->buffers.count; i++)
		free_data(evaluator->buffers.items[i]);
	free(evaluator->scratch.mem);
}

void ir_read(const struct value *x, enum vaccel_type type, void *data)
{
	struct ir *ir = x->ir;
	typeof(ir->evaluator->reading) *reading = &evaluator_of(ir)->reading;
	struct step *step = &reading->step;
	struct value *y = &reading->value;

	*y = (struct value){
		.ir = ir, .shape = x->shape, .type = type, .buffer = &reading->buffer
	};
	for (unsigned int i = 0; i < y->rank; i++)
		y->strides[i] = ir_span(y, i + 1, y->rank) ?: 1;
	reading->buffer = (struct buffer){ .size = ir_elements(y) * vaccel_type_size(type),
					   .writers = &reading->writer };
	reading->writer.step = step;
	vaccel_op_init(&step->op, VACCEL_OP_CAST, 2);
	step->id = ir->steps;
	step->operands[0] = y;
	step->operands[1] = x;
	ir_check(ir, vaccel_op_check(ir_describe(step)));
	ir_evaluate(ir, y->buffer, data);
}

static const void *read_as(const struct value *x, enum vaccel_type type)
{
	void *data = ir_alloc(x->ir, ir_elements(x), vaccel_type_size(type));

	ir_read(x, type, data);
	return data;
}

struct ints ir_read_ints(const struct value *x)
{
	return (struct ints){ ir_elements(x), read_as(x, VACCEL_TYPE_I64) };
}

const double *ir_read_reals(const struct value *x)
{
	return read_as(x, VACCEL_TYPE_F64);
}

static const struct value *single(const struct value *x)
{
	if (ir_elements(x) != 1)
		ir_fail(x->ir, -EINVAL, "needs one number, not a tensor of %s",
			shape_text(x->shape));
	return x;
}

int64_t ir_read_int(const struct value *x)
{
	return *ir_read_ints(single(x)).at;
}

double ir_read_real(const struct value *x)
{
	return *ir_read_reals(single(x));
}

bool ir_is_scalar(const struct value *x, double *value)
{
	struct value first = *x;

	if (!x->buffer->constant || !ir_repeats_one(x))
		return false;
	first.rank = 0;
	ir_read(&first, VACCEL_TYPE_F64, value);
	return true;
}
