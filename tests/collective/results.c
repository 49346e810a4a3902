// SPDX-License-Identifier: MIT
/* What each collective computes. One set of ranks goes through all the cases. */
#include <math.h>

#include "ranks.h"

#define WORD VACCEL_TYPE_U32

/* No two ranks and places have the same word. */
static uint32_t word_of(int rank, size_t place)
{
	return (uint32_t)place * 16 + rank + 1;
}

static uint32_t sum_of(int ranks, size_t place)
{
	return word_of(0, place) * ranks + ranks * (ranks - 1) / 2;
}

/* Two buffers of @room words and a guard word, and the host's copy of one. */
struct buffers {
	struct rank *self;
	size_t room;
	uint32_t *src;
	uint32_t *dst;
	uint32_t *host;
};

#define GUARD 0xdeadbeef

static void refill(struct buffers *b)
{
	for (size_t i = 0; i < b->room; i++)
		b->host[i] = word_of(b->self->rank, i);
	b->host[b->room] = GUARD;
	OK(vaccel_copy_async(b->self->stream, b->src, b->host, (b->room + 1) * 4));
	OK(vaccel_fill_async(b->self->stream, b->dst, GUARD, 4, (b->room + 1) * 4));
}

/* @count words at @ptr are @expected, which may use their index i. Then both buffers are reset. */
#define EXPECT_WORDS(b, ptr, count, expected)                                                \
	do {                                                                                 \
		OK(vaccel_copy_async((b)->self->stream, (b)->host, ptr, ((count) + 1) * 4)); \
		finish((b)->self->stream);                                                   \
		for (size_t i = 0; i < (count); i++)                                         \
			GIVES(expected, (b)->host[i]);                                       \
		CHECK((ptr) != (b)->dst || (b)->host[count] == GUARD);                       \
		refill(b);                                                                   \
	} while (0)

static void check_collectives(struct buffers *b, size_t n, bool in_place)
{
	const int rank = b->self->rank, ranks = b->self->ranks, root = ranks - 1;
	const vaccel_stream_t stream = b->self->stream;
	const vaccel_comm_t comm = b->self->comm;
	uint32_t *dst = in_place ? b->src : b->dst, *part = in_place ? b->src + rank * n : b->dst;
	const size_t own = in_place ? rank * n : 0;

	OK(vaccel_all_reduce(comm, stream, dst, b->src, n, WORD, VACCEL_COMM_SUM, NULL));
	EXPECT_WORDS(b, dst, n, sum_of(ranks, i));
	OK(vaccel_reduce(comm, stream, dst, b->src, n, WORD, VACCEL_COMM_SUM, NULL, root));
	EXPECT_WORDS(b, dst, n,
		     rank == root ? sum_of(ranks, i) :
		     in_place	  ? word_of(rank, i) :
				    GUARD);
	OK(vaccel_reduce_scatter(comm, stream, part, b->src, n, WORD, VACCEL_COMM_SUM, NULL));
	EXPECT_WORDS(b, part, n, sum_of(ranks, rank * n + i));
	OK(vaccel_broadcast(comm, stream, dst, rank == root ? b->src : NULL, n, WORD, root));
	EXPECT_WORDS(b, dst, n, word_of(root, i));
	OK(vaccel_all_gather(comm, stream, dst, b->src + own, n, WORD));
	EXPECT_WORDS(b, dst, n * ranks, word_of(i / n, in_place ? i : i % n));
	OK(vaccel_all_to_all(comm, stream, dst, b->src, n, WORD));
	EXPECT_WORDS(b, dst, n * ranks, word_of(i / n, rank * n + i % n));
}

/* Rank r gets r * @unit words from each rank, so rank 0 gets none. */
static void check_unequal_parts(struct buffers *b, size_t unit)
{
	const int rank = b->self->rank, ranks = b->self->ranks;
	size_t dst_counts[MOST_RANKS], src_counts[MOST_RANKS], src_offsets[MOST_RANKS];
	const size_t n = rank * unit;

	for (int i = 0; i < ranks; i++) {
		dst_counts[i] = n;
		src_counts[i] = i * unit;
		src_offsets[i] = 3 * i;
	}
	OK(vaccel_all_to_all_v(b->self->comm, b->self->stream, b->dst, dst_counts, NULL, b->src,
			       src_counts, src_offsets, WORD));
	EXPECT_WORDS(b, b->dst, n * ranks, word_of(i / n, 3 * rank + i % n));
}

/* All send to the next rank at once, in two messages. A rank alone sends to itself. */
static void check_ring(struct buffers *b, size_t n)
{
	const struct rank *self = b->self;
	const int next = (self->rank + 1) % self->ranks;
	const int before = (self->rank + self->ranks - 1) % self->ranks;

	OK(vaccel_group_begin());
	OK(vaccel_send(self->comm, self->stream, b->src, n - 1, WORD, next));
	OK(vaccel_group_begin());
	OK(vaccel_send(self->comm, self->stream, b->src + n - 1, 1, WORD, next));
	OK(vaccel_group_end());
	OK(vaccel_receive(self->comm, self->stream, b->dst, n - 1, WORD, before));
	OK(sum_in_place(self->comm, self->stream, NULL, 0));
	OK(vaccel_receive(self->comm, self->stream, b->dst + n - 1, 1, WORD, before));
	OK(vaccel_group_end());
	EXPECT_WORDS(b, b->dst, n, word_of(before, i));
}

static bool is_slow(void)
{
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
	return true;
#else
	return on_kernel();
#endif
}

static void moves_every_size(struct rank *self)
{
	/* The last count is more than all the slots of a pair hold; where that is slow, than one. */
	const size_t large = (is_slow() ? 140003 : 1100003) / (self->ranks + (self->ranks == 1));
	const size_t counts[] = { 0, 3, is_slow() ? 100 : 5000, large };
	struct buffers b = { .self = self, .room = large * self->ranks };

	b.src = device_memory((b.room + 1) * 4);
	b.dst = device_memory((b.room + 1) * 4);
	b.host = malloc((b.room + 1) * 4);
	for (size_t i = 0; i < sizeof(counts) / sizeof(*counts); i++) {
		b.room = counts[i] * self->ranks;
		refill(&b);
		check_collectives(&b, counts[i], false);
		check_collectives(&b, counts[i], true);
	}
	check_unequal_parts(&b, large / self->ranks);
	check_ring(&b, large);
	free(b.host);
}

static void cast(struct rank *self, void *dst, unsigned int to, void *src, unsigned int from)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_CAST, 2);
	OK(vaccel_tensor_init(&op.operands[0], dst, to, 0, NULL));
	OK(vaccel_tensor_init(&op.operands[1], src, from, 0, NULL));
	OK(vaccel_launch(self->stream, &op));
}

static double reduce_one(struct rank *self, double value, unsigned int type, enum vaccel_comm_op op,
			 const struct vaccel_tensor *factor)
{
	double *pair = pinned_memory(2 * sizeof(*pair));

	pair[0] = value;
	cast(self, &pair[1], type, &pair[0], VACCEL_TYPE_F64);
	OK(vaccel_all_reduce(self->comm, self->stream, &pair[1], &pair[1], 1, type, op, factor));
	cast(self, &pair[0], VACCEL_TYPE_F64, &pair[1], type);
	finish(self->stream);
	value = pair[0];
	OK(vaccel_free(pair));
	return value;
}

static void reduces_every_type(struct rank *self)
{
	const int rank = self->rank;
	const struct vaccel_tensor scalar = vaccel_scalar_real(VACCEL_TYPE_F32, rank + 0.5);
	const double value = (const double[]){ 3, 7, 4 }[rank];
	struct vaccel_tensor in_memory;

	for (unsigned int type = VACCEL_TYPE_U8; type <= VACCEL_TYPE_F64; type++) {
		const double average = reduce_one(self, value, type, VACCEL_COMM_AVG, NULL);

		CHECK(reduce_one(self, value, type, VACCEL_COMM_SUM, NULL) == 14);
		CHECK(reduce_one(self, value, type, VACCEL_COMM_PROD, NULL) == 84);
		CHECK(reduce_one(self, value, type, VACCEL_COMM_MAX, NULL) == 7);
		CHECK(reduce_one(self, value, type, VACCEL_COMM_MIN, NULL) == 3);
		CHECK(type < VACCEL_TYPE_F16 ? average == 4 : fabs(average - 14.0 / 3) < 0.02);
	}
	CHECK(reduce_one(self, -value, VACCEL_TYPE_I8, VACCEL_COMM_AVG, NULL) == -4);
	CHECK(reduce_one(self, rank ? 1 : 0x1p63, VACCEL_TYPE_U64, VACCEL_COMM_MAX, NULL) ==
	      0x1p63);
	CHECK(reduce_one(self, rank, VACCEL_TYPE_BOOL, VACCEL_COMM_SUM, NULL) == 1);
	CHECK(reduce_one(self, rank, VACCEL_TYPE_BOOL, VACCEL_COMM_MAX, NULL) == 1);
	CHECK(reduce_one(self, rank, VACCEL_TYPE_BOOL, VACCEL_COMM_PROD, NULL) == 0);
	CHECK(reduce_one(self, rank, VACCEL_TYPE_BOOL, VACCEL_COMM_MIN, NULL) == 0);
	CHECK(isnan(reduce_one(self, rank == 1 ? NAN : 1, VACCEL_TYPE_F32, VACCEL_COMM_MAX, NULL)));

	/* A thread that does the device's work flushes denormals as it does, and then no longer. */
	CHECK(reduce_one(self, (const double[]){ 0x1.8p-126, -0x1p-126, 0 }[rank], VACCEL_TYPE_F32,
			 VACCEL_COMM_SUM, NULL) == 0);
	CHECK(*(volatile float *)&(float){ 0x1p-126F } / 2 != 0);

	/* Only the order of the ranks gives 1, and only float32 keeps both of the small terms. */
	CHECK(reduce_one(self, (const double[]){ 0x1p30, -0x1p30, 1 }[rank], VACCEL_TYPE_F32,
			 VACCEL_COMM_SUM, NULL) == 1);
	CHECK(reduce_one(self, rank ? 1 : 256, VACCEL_TYPE_BF16, VACCEL_COMM_SUM, NULL) == 258);
	CHECK(reduce_one(self, 60000, VACCEL_TYPE_F16, VACCEL_COMM_AVG, NULL) == 60000);

	CHECK(reduce_one(self, value, VACCEL_TYPE_F16, VACCEL_COMM_SUM, &scalar) == 22);
	OK(vaccel_tensor_init(&in_memory, filled(1, rank), WORD, 0, NULL));
	CHECK(reduce_one(self, value, VACCEL_TYPE_F64, VACCEL_COMM_SUM, &in_memory) == 15);
}

/* The codes follow from the formats' definitions in the OCP 8-bit floating point specification. */
static void reduces_8_bit_floats(struct rank *self)
{
	static const struct {
		unsigned int type;
		uint8_t inputs[3];
		uint8_t sum;
	} cases[] = {
		{ VACCEL_COMM_TYPE_F8_E4M3, { 0x38, 0x38, 0x38 }, 0x44 }, /* 1 + 1 + 1 */
		{ VACCEL_COMM_TYPE_F8_E4M3, { 0x58, 0x38, 0x00 }, 0x58 }, /* 16 + 1 ties to even */
		{ VACCEL_COMM_TYPE_F8_E4M3, { 0x58, 0x38, 0x01 }, 0x59 }, /* and a little more */
		{ VACCEL_COMM_TYPE_F8_E4M3, { 0x81, 0x82, 0x00 }, 0x83 }, /* denormals */
		{ VACCEL_COMM_TYPE_F8_E4M3, { 0x7e, 0x7e, 0x00 }, 0x7e }, /* 448 saturates */
		{ VACCEL_COMM_TYPE_F8_E4M3, { 0x38, 0x7f, 0x38 }, 0x7f }, /* NaN */
		{ VACCEL_COMM_TYPE_F8_E5M2, { 0x3c, 0x3c, 0x3c }, 0x42 }, /* 1 + 1 + 1 */
		{ VACCEL_COMM_TYPE_F8_E5M2, { 0xfb, 0xfb, 0x3c }, 0xfb }, /* -57344 saturates */
	};
	uint8_t *code = pinned_memory(1);

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		*code = cases[i].inputs[self->rank];
		OK(vaccel_all_reduce(self->comm, self->stream, code, code, 1, cases[i].type,
				     VACCEL_COMM_SUM, NULL));
		finish(self->stream);
		GIVES(cases[i].sum, *code);
	}
}

static void reduces(struct rank *self)
{
	reduces_every_type(self);
	reduces_8_bit_floats(self);
}

/* Ranks 0 to 6 split by parity, in reverse order, and rank 7 joins neither. */
static void splits(struct rank *self)
{
	const int rank = self->rank, color = rank == 7 ? VACCEL_COMM_NO_COLOR : rank % 2;
	struct vaccel_comm_info info = { .size = sizeof(info) };
	uint32_t *word = filled(1, rank);
	vaccel_comm_t half;

	OK(vaccel_comm_split(self->comm, color, -rank, NULL, &half));
	if (rank == 7) {
		CHECK(!half);
		return;
	}
	OK(vaccel_comm_get_info(half, &info));
	GIVES(color ? 3 : 4, info.ranks);
	GIVES((6 - rank) / 2, info.rank);
	OK(sum_in_place(half, self->stream, word, 1));
	OK(vaccel_comm_destroy(half));
	GIVES(color ? 9 : 12, load(word));
}

static void moves_and_splits(struct rank *self)
{
	moves_every_size(self);
	splits(self);
}

TEST(one_rank)
{
	run_ranks(THREADS, 1, moves_every_size);
}

TEST(two_processes)
{
	run_ranks(PROCESSES, 2, moves_every_size);
}

TEST(three_threads)
{
	run_ranks(THREADS, 3, moves_every_size);
}

TEST(three_ranks_over_a_transport)
{
	run_ranks(SOCKETS, 3, moves_every_size);
}

TEST(eight_processes_and_their_split)
{
	run_ranks(PROCESSES, 8, moves_and_splits);
}

TEST(every_type_and_reduction)
{
	run_ranks(THREADS, 3, reduces);
}

TEST_HARNESS_MAIN
