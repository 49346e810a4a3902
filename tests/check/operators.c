// SPDX-License-Identifier: MIT
/* A recorded operator is checked by its operations' own accesses, not by their bounds. */
#include "corpus.h"

#define BLOCK 64L
#define SIZE 16384
/* As Documentation/races.rst states it. */
#define KEPT_ACCESSES 32

enum {
	DATA,
	ZEROS,
	SINK
};

/* Copy BLOCK bytes; the offsets count blocks. */
static struct vaccel_op copy_block(int to, int to_block, int from, int from_block)
{
	const int64_t dims[] = { BLOCK };
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_CAST, 2);
	for (int i = 0; i < 2; i++)
		OK(vaccel_tensor_init(&op.operands[i], NULL, VACCEL_TYPE_U8, 1, dims));
	op.operands[0].addr = VACCEL_ARG(to, to_block * BLOCK);
	op.operands[1].addr = VACCEL_ARG(from, from_block * BLOCK);
	return op;
}

static struct vaccel_op write_block(int block)
{
	return copy_block(DATA, block, ZEROS, 0);
}

static struct vaccel_op read_block(int block)
{
	return copy_block(SINK, 0, DATA, block);
}

static vaccel_operator_t recording(const struct vaccel_op *ops, size_t count)
{
	vaccel_operator_t operator;

	OK(vaccel_operator_create(default_context(0), ops, count, &operator));
	return operator;
}

/* The arguments of an operator on @data. */
static void **args_for(void *data)
{
	static void *args[3];

	args[DATA] = data;
	args[ZEROS] = device_memory(BLOCK);
	args[SINK] = device_memory(BLOCK);
	OK(vaccel_fill(args[ZEROS], 0, 1, BLOCK));
	return args;
}

#define EXECUTE(stream, data, ops)                                                         \
	OK(vaccel_operator_execute(recording(ops, sizeof(ops) / sizeof((ops)[0])), stream, \
				   args_for(data), 3))

RACE(another_stream_may_write_the_gap, "race", "vaccel_stream_wait_event()")
{
	const struct vaccel_op ops[] = { write_block(0), write_block(2) };
	char *data = device_memory(SIZE);

	FIRST, EXECUTE(new_stream(), data, ops);
	LAST, OK(vaccel_fill_async(new_stream(), data + BLOCK, 1, 1, fixed ? BLOCK : BLOCK + 1));
}

RACE(another_stream_may_write_between_reads, "race", "vaccel_stream_wait_event()")
{
	const struct vaccel_op ops[] = { read_block(0), read_block(2) };
	char *data = device_memory(SIZE);

	OK(vaccel_fill(data, 0, 1, SIZE));
	FIRST, EXECUTE(new_stream(), data, ops);
	LAST, OK(vaccel_fill_async(new_stream(), data + BLOCK - !fixed, 1, 1, BLOCK));
}

RACE(later_read_of_the_gap, "uninitialized", "fill the memory")
{
	const struct vaccel_op ops[] = { write_block(0), write_block(2) };
	char *data = device_memory(SIZE), *copy = device_memory(BLOCK);
	vaccel_stream_t stream = new_stream();

	EXECUTE(stream, data, ops);
	LAST, OK(vaccel_copy_async(stream, copy, data + (fixed ? 2 : 1) * BLOCK, BLOCK));
}

RACE(own_read_of_the_gap, "uninitialized", "fill the memory")
{
	const struct vaccel_op ops[] = { write_block(0), write_block(2),
					 read_block(fixed ? 2 : 1) };

	LAST, EXECUTE(new_stream(), device_memory(SIZE), ops);
}

RACE(own_read_of_the_gap_races, "race", "vaccel_stream_wait_event()")
{
	const struct vaccel_op ops[] = { write_block(0), write_block(2), read_block(1) };
	vaccel_stream_t a = new_stream(), b = new_stream();
	char *data = device_memory(SIZE);

	FIRST, OK(vaccel_fill_async(a, data + BLOCK, 1, 1, BLOCK));
	if (fixed)
		OK(vaccel_stream_wait_stream(b, a));
	LAST, EXECUTE(b, data, ops);
}

RACE(a_write_is_not_joined_across_a_read, "uninitialized", "fill the memory")
{
	const struct vaccel_op ops[] = { write_block(0), fixed ? write_block(1) : read_block(1),
					 fixed ? read_block(1) : write_block(1) };

	LAST, EXECUTE(new_stream(), device_memory(SIZE), ops);
}

RACE(a_read_is_not_joined_across_a_write, "uninitialized", "fill the memory")
{
	const struct vaccel_op ops[] = { read_block(0), write_block(fixed ? 1 : 2), read_block(1) };
	char *data = device_memory(SIZE);

	OK(vaccel_fill(data, 0, 1, BLOCK));
	LAST, EXECUTE(new_stream(), data, ops);
}

RACE(an_operation_in_the_next_piece_of_a_pool, "out-of-bounds", "allocate more")
{
	const struct vaccel_op ops[] = { write_block(0), write_block(fixed ? 1 : 2) };
	char *pool = device_memory(SIZE);

	OK(vaccel_check_pool_take(pool, 2 * BLOCK));
	OK(vaccel_check_pool_take(pool + 2 * BLOCK, 2 * BLOCK));
	LAST, EXECUTE(new_stream(), pool, ops);
}

/* Neighbours are joined and repeats are dropped, so neither uses up the accesses that are kept. */
RACE(many_neighbours_and_repeats_keep_their_gap, "race", "vaccel_stream_wait_event()")
{
	struct vaccel_op ops[4 * KEPT_ACCESSES + 1] = { write_block(0) };
	char *data = device_memory(SIZE);

	for (int i = 0; i < 2 * KEPT_ACCESSES; i++) {
		ops[1 + 2 * i] = write_block(2 + i);
		ops[2 + 2 * i] = read_block(0);
	}
	FIRST, EXECUTE(new_stream(), data, ops);
	LAST, OK(vaccel_fill_async(new_stream(), data + (fixed ? 1 : 40) * BLOCK, 1, 1, BLOCK));
}

/* The last access is the one that no longer fits, and it must not be lost. */
RACE(past_the_limit_the_bounds_stand_in, "race", "vaccel_stream_wait_event()")
{
	struct vaccel_op ops[KEPT_ACCESSES + 1];
	char *data = device_memory(SIZE);
	char *last = data + 2 * KEPT_ACCESSES * BLOCK;

	for (int i = 0; i <= KEPT_ACCESSES; i++)
		ops[i] = write_block(2 * i);
	FIRST, EXECUTE(new_stream(), data, ops);
	LAST, OK(vaccel_fill_async(new_stream(), fixed ? last + BLOCK : last, 1, 1, BLOCK));
}

RACE(at_the_limit_every_gap_is_kept, "race", "vaccel_stream_wait_event()")
{
	struct vaccel_op ops[KEPT_ACCESSES];
	char *data = device_memory(SIZE);

	for (int i = 0; i < KEPT_ACCESSES; i++)
		ops[i] = write_block(2 * i);
	FIRST, EXECUTE(new_stream(), data, ops);
	LAST, OK(vaccel_fill_async(new_stream(), data + (fixed ? 61 : 62) * BLOCK, 1, 1, BLOCK));
}

TEST_HARNESS_MAIN
