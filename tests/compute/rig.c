// SPDX-License-Identifier: MIT
#include <err.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/compute/view.h"
#include "rig.h"

#define POISON 0xff

#ifndef FIRST_ISA
#define FIRST_ISA VACCEL_ISA_PORTABLE
#endif

/* Whole pages, between two that cannot be touched. */
struct block {
	u8 *bytes;
	size_t size;
};

static struct block blocks[32];
static size_t block_count;

enum vaccel_isa rig_isa;
u64 rig_slices;

/* Set where sixteen_lanes.c has taken the place of the AVX-512 path. */
extern const bool sixteen_lanes __attribute__((weak));

enum vaccel_isa rig_first_isa(void)
{
	return &sixteen_lanes ? VACCEL_ISA_AVX512 : FIRST_ISA;
}

static bool has_isa(enum vaccel_isa isa)
{
#ifdef __x86_64__
	if (isa == VACCEL_ISA_AVX2)
		return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
	if (isa == VACCEL_ISA_AVX512)
		return &sixteen_lanes || __builtin_cpu_supports("avx512f");
#else
	if (isa == VACCEL_ISA_NEON)
		return true;
#endif
	return isa == VACCEL_ISA_PORTABLE;
}

enum vaccel_isa rig_next_isa(enum vaccel_isa isa)
{
	while (++isa < VDEV_ISA_COUNT && !has_isa(isa))
		;
	return isa;
}

static void flush_denormals(bool flush)
{
#ifdef __x86_64__
	__builtin_ia32_ldmxcsr(flush ? 0x9fc0 : 0x1f80);
#else
	__asm__ volatile("msr fpcr, %0" : : "r"((u64)flush << 24));
#endif
}

s64 rig_random(s64 limit)
{
	return random() % limit;
}

u32 rig_type(void)
{
	return rig_random(2) ? VACCEL_TYPE_F32 : 1 + rig_random(VACCEL_TYPE_F64);
}

struct vdev_shape rig_shape(unsigned int min_rank)
{
	struct vdev_shape shape = { .rank = min_rank + rig_random(5 - min_rank) };
	s64 elements = 1;

	if (!rig_random(10))
		shape.rank = VACCEL_MAX_RANK;
	for (unsigned int axis = 0; axis < shape.rank; axis++) {
		shape.dims[axis] = rig_random(60) ? 1 + rig_random(shape.rank > 4 ? 2 : 7) : 0;
		elements *= shape.dims[axis] ?: 1;
	}
	if (shape.rank && rig_random(4))
		shape.dims[rig_random(shape.rank)] *= 1 + rig_random(1 + 6000 / elements);
	return shape;
}

bool rig_empty(const struct vdev_shape *shape)
{
	for (unsigned int axis = 0; axis < shape->rank; axis++)
		if (!shape->dims[axis])
			return true;
	return false;
}

bool rig_next(const struct vdev_shape *shape, s64 *at)
{
	for (unsigned int axis = shape->rank; axis--; at[axis] = 0)
		if (++at[axis] < shape->dims[axis])
			return true;
	return false;
}

void *rig_memory(size_t size)
{
	struct block *block = &blocks[block_count++];
	size_t page = getpagesize();
	u8 *start;

	assert(block_count <= ARRAY_SIZE(blocks));
	block->size = round_up(size, page);
	start = mmap(NULL, block->size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start == MAP_FAILED || mprotect(start + page, block->size, PROT_READ | PROT_WRITE))
		err(EXIT_FAILURE, "mapping %zu bytes", size);
	block->bytes = memset(start + page, POISON, block->size);
	return block->bytes + (rig_random(4) ? block->size - size : 0);
}

struct vaccel_tensor rig_tensor(u32 type, struct vdev_shape shape, enum layout layout)
{
	struct vaccel_tensor tensor = { .type = type, .rank = shape.rank };
	s64 stride = 1, first = 0, reach = 0, size = vaccel_type_size(type);
	unsigned int order[VACCEL_MAX_RANK] = {};

	for (unsigned int axis = 0; axis < shape.rank; axis++) {
		unsigned int other = layout == SCRAMBLED ? rig_random(axis + 1) : axis;

		if (layout == CHANNELS_LAST && axis > 1)
			other = axis - 1;
		order[axis] = order[other];
		order[other] = axis;
	}
	for (unsigned int i = shape.rank; i--;) {
		unsigned int axis = order[i];
		s64 dim = shape.dims[axis] ?: 1;
		bool backwards = layout == SCRAMBLED && !rig_random(5);

		stride += layout == SCRAMBLED && !rig_random(4);
		tensor.dims[axis] = shape.dims[axis];
		tensor.strides[axis] = backwards ? -stride : stride;
		first += backwards ? stride * (dim - 1) : 0;
		reach += stride * (dim - 1);
		stride *= dim;
	}
	tensor.addr = (uintptr_t)rig_memory((reach + 1) * size) + first * size;

	for_each_place(at, shape) {
		number value = rig_random(type == VACCEL_TYPE_BOOL ? 2 : 33);

		if (vdev_is_float(type) || vdev_is_signed(type))
			value = (value - 16) / (vdev_is_float(type) ? 4 : 1);
		rig_set(&tensor, at, value);
	}
	return tensor;
}

struct vaccel_tensor rig_any_layout(u32 type, struct vdev_shape shape)
{
	return rig_tensor(type, shape, rig_random(3));
}

void rig_free(void)
{
	size_t page = getpagesize();

	while (block_count--)
		munmap(blocks[block_count].bytes - page, blocks[block_count].size + 2 * page);
	block_count = 0;
}

void *rig_address(const struct vaccel_tensor *tensor, const s64 *at)
{
	s64 offset = 0;

	if (tensor->flags & VACCEL_TENSOR_IMMEDIATE)
		return (void *)&tensor->addr;
	for (unsigned int axis = 0; axis < tensor->rank; axis++)
		offset += tensor->dims[axis] == 1 ? 0 : at[axis] * tensor->strides[axis];
	return (char *)tensor->addr + offset * vdev_size_of(tensor->type);
}

static int fraction_bits(u32 type)
{
	static const int bits[] = { 10, 7, FLT_MANT_DIG - 1, DBL_MANT_DIG - 1 };

	return bits[type - VACCEL_TYPE_F16];
}

static int exponent_bias(u32 type)
{
	return (1 << (8 * vaccel_type_size(type) - fraction_bits(type) - 2)) - 1;
}

number rig_get(const struct vaccel_tensor *tensor, const s64 *at)
{
	int width = 8 * vdev_size_of(tensor->type), digits, bias, exponent;
	void *from = rig_address(tensor, at);
	u64 bits = 0, fraction;
	number value;

	if (tensor->type >= VACCEL_TYPE_F32)
		return width == 32 ? *(float *)from : *(double *)from;
	memcpy(&bits, from, width / 8);
	if (vdev_is_signed(tensor->type))
		return (s64)(bits << (64 - width)) >> (64 - width);
	if (!vdev_is_float(tensor->type))
		return bits;

	digits = fraction_bits(tensor->type);
	bias = exponent_bias(tensor->type);
	exponent = (bits & 0x7fff) >> digits;
	fraction = bits % BIT(digits);
	value = ldexp(fraction + (exponent ? BIT(digits) : 0), (exponent ?: 1) - bias - digits);
	if (exponent > 2 * bias)
		value = fraction ? NAN : INFINITY;
	return bits >> 15 ? -value : value;
}

/* @value must be one that the type holds, and not a denormal. */
void rig_set(const struct vaccel_tensor *tensor, const s64 *at, number value)
{
	union {
		float single;
		double real;
		u64 bits;
	} out = {};

	if (!vdev_is_float(tensor->type))
		out.bits = (u64)(__int128)value;
	else if (tensor->type == VACCEL_TYPE_F64)
		out.real = value;
	else
		out.single = value;
	if (tensor->type == VACCEL_TYPE_BF16)
		out.bits >>= 16;
	if (tensor->type == VACCEL_TYPE_F16 && value != 0)
		out.bits = (out.bits >> 31 << 15) | (((out.bits & 0x7fffffff) >> 13) -
						     ((isfinite(value) ? 112 : 224) << 10));
	memcpy(rig_address(tensor, at), &out, vaccel_type_size(tensor->type));
}

bool rig_holds(const struct vaccel_tensor *tensor, const s64 *at, number expected, number slack)
{
	number got = rig_get(tensor, at);
	bool good;

	if (vdev_is_float(tensor->type)) {
		int bias = exponent_bias(tensor->type);

		slack += (fabsl(expected) + ldexp(1, 1 - bias)) / BIT(fraction_bits(tensor->type));
		if (isinf(got) && fabsl(expected) + slack >= ldexpl(2, bias))
			expected *= INFINITY;
		good = got == expected || (isnan(got) && isnan(expected)) ||
		       (isfinite(expected) && fabsl(got - expected) <= slack);
	} else if (tensor->type == VACCEL_TYPE_BOOL) {
		good = got == (expected != 0);
	} else {
		u64 difference = (u64)(__int128)expected - (u64)(__int128)got;

		good = !(difference << (64 - 8 * vaccel_type_size(tensor->type)));
	}
	if (!good)
		printf("# %s on %s: %.20Lg, not %.20Lg\n", vaccel_type_name(tensor->type),
		       vdev_isa_name(rig_isa), got, expected);
	return good;
}

/* Another context's data takes the place of @scratch: all of it, or what most operations use. */
static void lose_scratch(struct vdev_scratch *scratch, bool all)
{
	memset(scratch->tag, 0, sizeof(scratch->tag));
	if (all)
		memset(scratch->mem, POISON, VDEV_SCRATCH_SIZE);
	for (unsigned int i = 0; i < 4; i++)
		memset(vdev_buffer(scratch, i), POISON, VDEV_BLOCK * sizeof(u64));
}

/* For one engine, in order. For more, a few tiles take turns, and often lose their scratch. */
static int run_tiles(struct vdev_work *work, unsigned int engines)
{
	static u8 memory[VDEV_SCRATCH_SIZE] __aligned(4096);
	struct vdev_scratch scratch = { .mem = memory };
	struct vdev_lane lanes[3];
	int active = 0, result = 0;
	bool unkind = engines > 1;
	u64 *order, next = 0;

	memset(work->plan, POISON, sizeof(work->plan));
	vdev_op_plan(work, engines);
	order = calloc(work->tiles + 1, sizeof(*order));
	for (u64 tile = 0; tile < work->tiles; tile++) {
		u64 other = unkind ? rig_random(tile + 1) : tile;

		order[tile] = order[other];
		order[other] = tile;
	}
	for (rig_slices = 0; result >= 0 && (active || next < work->tiles); rig_slices++) {
		struct vdev_lane *lane;

		for (; active < (unkind ? ARRAY_SIZE(lanes) : 1) && next < work->tiles; active++) {
			memset(&lanes[active], POISON, sizeof(lanes[0]));
			lanes[active].tile = order[next++];
			lanes[active].step = 0;
		}
		if (unkind && (rig_slices < 2 || rig_random(4)))
			lose_scratch(&scratch, rig_slices < 2);
		lane = &lanes[rig_random(active)];
		flush_denormals(true);
		result = vdev_op_slice(work, lane, &scratch);
		flush_denormals(false);
		lane->step++;
		if (!result)
			*lane = lanes[--active];
	}
	free(order);
	return min(result, 0);
}

static u8 *copy_of(const struct block *block)
{
	return memcpy(malloc(block->size), block->bytes, block->size);
}

/* @before is @block as it was. Only the elements of outputs may differ. */
static void check_block(const struct block *block, u8 *before, const struct vaccel_op *op,
			const struct vdev_extent *extents)
{
	for (unsigned int i = 0; i < op->count; i++) {
		const struct vaccel_tensor *tensor = &op->operands[i];
		struct vdev_shape shape;

		if (!(extents[i].access & VDEV_WRITE) ||
		    tensor->addr - (uintptr_t)block->bytes >= block->size)
			continue;
		if (tensor->flags & VACCEL_TENSOR_PACKED) {
			memcpy(before + (tensor->addr - (uintptr_t)block->bytes),
			       (void *)tensor->addr, extents[i].size);
			continue;
		}
		vdev_shape_of(tensor, &shape);
		for_each_place(at, shape) {
			u8 *element = rig_address(tensor, at);

			assert((uintptr_t)element - tensor->addr - extents[i].offset <
			       extents[i].size);
			memcpy(before + (element - block->bytes), element,
			       vaccel_type_size(tensor->type));
		}
	}
	assert(!memcmp(before, block->bytes, block->size));
	free(before);
}

int rig_run(const struct vaccel_op *op)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	struct vdev_work work = { .isa = rig_isa };
	u8 *before[ARRAY_SIZE(blocks)] = {}, *first[ARRAY_SIZE(blocks)] = {};
	const char *error = vdev_op_check(op, extents);
	int result;

	if (error) {
		printf("# refused: %s\n", error);
		return -EINVAL;
	}
	memcpy(&work.op, op, VDEV_OP_SIZE(op->count));
	for (unsigned int i = 0; i < op->count; i++)
		work.data[i] = extents[i].size ? (void *)op->operands[i].addr : (void *)POISON;
	for (size_t i = 0; i < block_count; i++)
		before[i] = copy_of(&blocks[i]);
	result = run_tiles(&work, 1);
	for (size_t i = 0; i < block_count; i++) {
		first[i] = copy_of(&blocks[i]);
		memcpy(blocks[i].bytes, before[i], blocks[i].size);
	}
	if (run_tiles(&work, 2 << rig_random(3) | rig_random(2)) != result)
		errx(EXIT_FAILURE, "the status depends on the engines");
	for (size_t i = 0; i < block_count; i++) {
		if (!result && memcmp(first[i], blocks[i].bytes, blocks[i].size) != 0)
			errx(EXIT_FAILURE,
			     "the bits depend on the engines, the order or the scratch");
		free(first[i]);
		check_block(&blocks[i], before[i], op, extents);
	}
	return result;
}
