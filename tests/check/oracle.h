/* SPDX-License-Identifier: MIT */
/* The random accesses of oracle.c and advice_oracle.c, and the oracle that says which ones race. */
#ifndef TESTS_CHECK_ORACLE_H
#define TESTS_CHECK_ORACLE_H

#include "runtime/support.h"

#define STREAMS 4
#define EVENTS 3
#define BUFFERS 3
#define BYTES 64
#define MAX_NODES 64

/* A set of nodes, or of bytes. */
typedef uint64_t set_t;

struct node {
	set_t after;
	set_t reads[BUFFERS];
	set_t writes[BUFFERS];
};

/* Each set of nodes holds all that a next step there would come after. */
struct program {
	unsigned int seed;
	struct node nodes[MAX_NODES];
	int count;
	set_t host;
	set_t streams[STREAMS];
	set_t events[EVENTS];
	char *buffers[BUFFERS];
	bool starts_unwritten;
	set_t written[BUFFERS];
};

static inline int pick(struct program *program, int choices)
{
	return rand_r(&program->seed) % choices;
}

/* Rows that do not overlap each other, of any element size, running either way. */
static inline set_t pick_view(struct program *program, uint64_t buffer, const int64_t dims[2],
			      struct vaccel_tensor *view)
{
	static const enum vaccel_type types[] = { VACCEL_TYPE_U8, VACCEL_TYPE_I16,
						  VACCEL_TYPE_I32 };
	int kind, size, inner, outer, span, first;
	bool dense = pick(program, 2);
	set_t bytes = 0;

	do {
		kind = pick(program, 3);
		size = 1 << kind;
		inner = dense ? 1 : 1 + pick(program, 4);
		outer = (int)dims[1] * inner + (dense ? 0 : pick(program, 6));
		span = (int)((dims[0] - 1) * outer + (dims[1] - 1) * inner + 1);
	} while (span * size > BYTES);
	first = pick(program, BYTES / size - span + 1);
	if (pick(program, 2)) {
		first += (int)(dims[0] - 1) * outer;
		outer = -outer;
	}
	OK(vaccel_tensor_init(view, NULL, types[kind], 2, dims));
	view->addr = buffer + (uint64_t)first * size;
	view->strides[0] = outer;
	view->strides[1] = inner;
	for (int i = 0; i < dims[0]; i++)
		for (int j = 0; j < dims[1]; j++)
			bytes |= ((1ULL << size) - 1) << (first + i * outer + j * inner) * size;
	return bytes;
}

static inline bool conflicts(const struct program *program, const struct node *node)
{
	for (int i = 0; i < program->count; i++) {
		const struct node *old = &program->nodes[i];

		for (int b = 0; b < BUFFERS && !(node->after >> i & 1); b++)
			if (node->writes[b] & (old->reads[b] | old->writes[b]) ||
			    node->reads[b] & old->writes[b])
				return true;
	}
	return false;
}

/* Add a cast between two buffers to @node. Returns whether it reads bytes that are not written. */
static inline bool pick_cast(struct program *program, const uint64_t *bases, struct node *node,
			     struct vaccel_op *op)
{
	const int64_t dims[] = { 1 + pick(program, 3), 1 + pick(program, 3) };
	int to = pick(program, BUFFERS), from = (to + 1 + pick(program, BUFFERS - 1)) % BUFFERS;
	set_t reads;

	vaccel_op_init(op, VACCEL_OP_CAST, 2);
	node->writes[to] |= pick_view(program, bases[to], dims, &op->operands[0]);
	reads = pick_view(program, bases[from], dims, &op->operands[1]);
	node->reads[from] |= reads;
	return reads & ~(program->written[from] | node->writes[from]);
}

#endif
