// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * SORT, by a heap of the best elements so far, whose root is the worst of them. The heap lives in
 * the output, since scratch does not last from one slice to the next: it holds indices if those
 * are asked for, and else values. Elements are compared as integer keys, so one slice serves all
 * code paths.
 */
#include "../table.h"
#include "../view.h"

enum {
	SORT_Y,
	SORT_X,
	SORT_INDICES,
	SORT_OPERANDS
};

/* Comparisons in a slice. Each may miss the cache. */
#define SORT_BUDGET 3000
/* This many elements that lose to the root cost as much as one of those. */
#define SORT_SKIM 4

/**
 * struct sort_plan - how to run one
 * @starts: where each operand's lines start.
 * @pitches: the operands' strides along a line, in bytes.
 * @lines: how many.
 * @length: of an input line.
 * @keep: and of an output line.
 * @per_tile: lines.
 * @sign: the type's sign bit, if it has one.
 * @infinity: a floating type's bits for it.
 * @flip: all ones to descend.
 * @heap: the operand that holds the heap.
 */
struct sort_plan {
	struct vdev_view starts[SORT_OPERANDS];
	s64 pitches[SORT_OPERANDS];
	u64 lines, length, keep, per_tile;
	u64 sign, infinity, flip;
	unsigned int heap;
};

/* @move counts through a line's work: see sort_move(). */
struct sort_state {
	u64 line;
	u64 move;
};

struct sort_line {
	const struct sort_plan *plan;
	void *data[SORT_OPERANDS];
	int budget;
};

/* @payload is what the heap stores. */
struct sort_entry {
	u64 key;
	u64 payload;
};

static const char *check_sort(const struct vaccel_op *op)
{
	const struct vaccel_tensor *x = &op->operands[SORT_X];
	unsigned int axis = op->along.axis, first = vdev_has(op, SORT_Y) ? SORT_Y : SORT_INDICES;
	struct vdev_shape shape;

	if (op->along.fn)
		return "a sort takes no function";
	if (axis >= x->rank)
		return "the axis is past the input's rank";
	if (!vdev_has(op, first))
		return "a sort needs an output";
	if (first == SORT_Y && op->operands[SORT_Y].type != x->type)
		return "the sorted values' type is not the input's";
	vdev_shape_of(x, &shape);
	shape.dims[axis] = min(shape.dims[axis], op->operands[first].dims[axis]);
	if (!vdev_has_shape(&op->operands[first], &shape) ||
	    (vdev_has(op, SORT_INDICES) && !vdev_has_shape(&op->operands[SORT_INDICES], &shape)))
		return "the outputs must have the input's shape, or be shorter along the axis";
	if (vdev_has(op, SORT_INDICES))
		return vdev_check_indices(&op->operands[SORT_INDICES], x->dims[axis]);
	return NULL;
}

static void plan_sort(struct vdev_work *work, unsigned int engines)
{
	static const u64 infinities[VDEV_TYPE_COUNT] = {
		[VACCEL_TYPE_F16] = 0x7c00,
		[VACCEL_TYPE_BF16] = 0x7f80,
		[VACCEL_TYPE_F32] = 0x7f800000,
		[VACCEL_TYPE_F64] = 0x7ff0000000000000,
	};
	struct sort_plan *plan = VDEV_AS(struct sort_plan, work->plan);
	const struct vaccel_op *op = &work->op;
	const struct vaccel_tensor *x = &op->operands[SORT_X];
	struct vdev_order order = vdev_order(x->rank, x->dims);
	unsigned int axis = op->along.axis;

	plan->heap = vdev_has(op, SORT_INDICES) ? SORT_INDICES : SORT_Y;
	if (!vdev_elements(&op->operands[plan->heap]))
		return;
	plan->lines = vdev_order_add(&order, ~(u32)BIT(axis), x);
	plan->length = x->dims[axis];
	plan->keep = op->operands[plan->heap].dims[axis];
	for (unsigned int i = 0; i < SORT_OPERANDS; i++) {
		const struct vaccel_tensor *tensor = &op->operands[i];

		if (!vdev_has(op, i))
			continue;
		vdev_view_init(&plan->starts[i], op, i, &order);
		plan->pitches[i] = tensor->dims[axis] > 1 ?
					   tensor->strides[axis] * plan->starts[i].size :
					   0;
	}
	plan->infinity = infinities[x->type];
	plan->sign = 0;
	if (vdev_is_float(x->type) || vdev_is_signed(x->type))
		plan->sign = BIT_ULL(8 * vdev_size_of(x->type) - 1);
	plan->flip = op->flags & VACCEL_SORT_F_DESCENDING ? U64_MAX : 0;
	plan->per_tile = SORT_BUDGET / plan->length ?: 1;
	work->tiles = DIV_ROUND_UP(plan->lines, plan->per_tile);
}

static __always_inline u64 sort_read(const struct sort_line *line, unsigned int operand, s64 place)
{
	const void *from = line->data[operand] + place * line->plan->pitches[operand];

	switch (line->plan->starts[operand].size) {
	case 1:
		return READ_ONCE(*(const u8 *)from);
	case 2:
		return READ_ONCE(*(const u16 *)from);
	case 4:
		return READ_ONCE(*(const u32 *)from);
	default:
		return READ_ONCE(*(const u64 *)from);
	}
}

static void sort_write(const struct sort_line *line, unsigned int operand, s64 place, u64 bits)
{
	void *to = line->data[operand] + place * line->plan->pitches[operand];

	switch (line->plan->starts[operand].size) {
	case 1:
		*(u8 *)to = bits;
		break;
	case 2:
		*(u16 *)to = bits;
		break;
	case 4:
		*(u32 *)to = bits;
		break;
	default:
		*(u64 *)to = bits;
	}
}

/* The two zeros are equal, and so are all NaNs, which are above everything else. */
static __always_inline u64 sort_key(const struct sort_plan *plan, u64 bits)
{
	u64 size = bits & ~plan->sign, negative = -(u64)(size != bits);

	if (!plan->infinity)
		return bits ^ plan->sign ^ plan->flip;
	if (size > plan->infinity)
		return U64_MAX ^ plan->flip;
	return (plan->sign + ((size ^ negative) - negative)) ^ plan->flip;
}

/* User space can rewrite the heap, so an index read back from it is checked. */
static __always_inline u64 sort_value_at(const struct sort_line *line, u64 index)
{
	u64 length = line->plan->length;

	return sort_read(line, SORT_X, index < length ? array_index_nospec(index, length) : 0);
}

static __always_inline struct sort_entry sort_entry(const struct sort_line *line, u64 payload)
{
	u64 bits = line->plan->heap == SORT_Y ? payload : sort_value_at(line, payload);

	return (struct sort_entry){ sort_key(line->plan, bits), payload };
}

static __always_inline struct sort_entry heap_entry(const struct sort_line *line, u64 place)
{
	return sort_entry(line, sort_read(line, line->plan->heap, place));
}

static struct sort_entry input_entry(const struct sort_line *line, u64 index)
{
	return sort_entry(line,
			  line->plan->heap == SORT_Y ? sort_read(line, SORT_X, index) : index);
}

static __always_inline bool comes_after(struct sort_entry a, struct sort_entry b)
{
	return a.key > b.key || (a.key == b.key && a.payload > b.payload);
}

/* Put @entry at @place of a heap of @size, or as far below as it belongs. */
static void sift_down(struct sort_line *line, struct sort_entry entry, u64 place, u64 size)
{
	for (u64 child; (child = 2 * place + 1) < size; place = child) {
		struct sort_entry worse = heap_entry(line, child);
		struct sort_entry other = heap_entry(line, min(child + 1, size - 1));

		line->budget -= 2;
		if (comes_after(other, worse) && child + 1 < size) {
			worse = other;
			child++;
		}
		if (!comes_after(worse, entry))
			break;
		sort_write(line, line->plan->heap, place, worse.payload);
	}
	sort_write(line, line->plan->heap, place, entry.payload);
}

/* Offer the heap the elements from @index on, until one is taken. Returns the next. */
static u64 sort_offer(struct sort_line *line, u64 index)
{
	u64 end = min_t(u64, line->plan->length, index + (u64)line->budget * SORT_SKIM);
	u64 worst = heap_entry(line, 0).key, next = index;

	while (next < end && sort_key(line->plan, sort_read(line, SORT_X, next)) >= worst)
		next++;
	line->budget -= (next - index) / SORT_SKIM;
	if (next < end)
		sift_down(line, input_entry(line, next++), 0, line->plan->keep);
	return next;
}

/*
 * Make one move, and return the next. The first ones build the heap from the start of the input,
 * those up to the input's length offer it the rest, and the last ones empty it from the back.
 */
static u64 sort_move(struct sort_line *line, u64 move)
{
	const struct sort_plan *plan = line->plan;
	struct sort_entry root;
	u64 last;

	if (move < plan->keep) {
		last = plan->keep - 1 - move;
		sift_down(line, input_entry(line, last), last, plan->keep);
		return move + 1;
	}
	if (move < plan->length)
		return sort_offer(line, move);

	last = plan->keep - 1 - (move - plan->length);
	root = heap_entry(line, 0);
	sift_down(line, heap_entry(line, last), 0, last);
	sort_write(line, plan->heap, last, root.payload);
	if (plan->heap != SORT_Y && line->data[SORT_Y])
		sort_write(line, SORT_Y, last, sort_value_at(line, root.payload));
	return move + 1;
}

static int sort_slice(const struct vdev_work *work, struct vdev_lane *lane,
		      struct vdev_scratch *scratch)
{
	const struct sort_plan *plan = VDEV_AS(const struct sort_plan, work->plan);
	struct sort_state *state = VDEV_AS(struct sort_state, lane->state);
	struct sort_line line = { .plan = plan, .budget = SORT_BUDGET };
	u64 end = min((lane->tile + 1) * plan->per_tile, plan->lines);

	if (!lane->step)
		*state = (struct sort_state){ .line = lane->tile * plan->per_tile };
	for (; state->line < end; state->line++, state->move = 0) {
		for (unsigned int i = 0; i < SORT_OPERANDS; i++)
			if (i == SORT_X || i == plan->heap || vdev_has(&work->op, i))
				line.data[i] = vdev_data(work, i) +
					       vdev_seek(&plan->starts[i], state->line).offset;
		for (; state->move < plan->length + plan->keep; line.budget--) {
			if (line.budget <= 0)
				return 1;
			state->move = sort_move(&line, state->move);
		}
	}
	return 0;
}

const struct vdev_operation vdev_sort = {
	.name = "sort",
	.roles = { VDEV_WRITE | VDEV_OPTIONAL, VDEV_READ, VDEV_WRITE | VDEV_OPTIONAL },
	.flags = VACCEL_SORT_F_DESCENDING,
	.parameters = VDEV_PARAMETERS(along),
	.free_shape = true,
	.shape = vdev_shape_as_input,
	.check = check_sort,
	.plan = plan_sort,
	.slice = { [0 ... VDEV_ISA_COUNT - 1] = sort_slice },
};
