/* SPDX-License-Identifier: MIT */
/* What the tests of graphs share. */
#ifndef TESTS_RUNTIME_GRAPH_SUPPORT_H
#define TESTS_RUNTIME_GRAPH_SUPPORT_H

#include <sys/mman.h>

#include "support.h"

static inline void begin_with(vaccel_stream_t stream, uint32_t mode, vaccel_mempool_t pool)
{
	const struct vaccel_capture_options options = { sizeof(options), mode, pool };

	OK(vaccel_capture_begin(stream, &options));
}

static inline void begin(vaccel_stream_t stream)
{
	OK(vaccel_capture_begin(stream, NULL));
}

static inline vaccel_graph_t end(vaccel_stream_t stream)
{
	vaccel_graph_t graph;

	OK(vaccel_capture_end(stream, &graph));
	return graph;
}

static inline void replay(vaccel_graph_t graph, vaccel_stream_t stream)
{
	OK(vaccel_graph_launch(graph, stream));
	finish(stream);
}

static inline struct vaccel_capture_info capture_info(vaccel_stream_t stream)
{
	struct vaccel_capture_info info = { .size = sizeof(info) };

	OK(vaccel_capture_get_info(stream, &info));
	return info;
}

static inline struct vaccel_graph_info graph_info(vaccel_graph_t graph)
{
	struct vaccel_graph_info info = { .size = sizeof(info) };

	OK(vaccel_graph_get_info(graph, &info));
	return info;
}

/* One float: y = x + amount. */
static inline struct vaccel_op add_op(uint64_t y, uint64_t x, float amount)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_BINARY, 3);
	op.function.fn = VACCEL_BINARY_ADD;
	OK(vaccel_tensor_init(&op.operands[0], (void *)y, VACCEL_TYPE_F32, 1, (int64_t[]){ 1 }));
	OK(vaccel_tensor_init(&op.operands[1], (void *)x, VACCEL_TYPE_F32, 1, (int64_t[]){ 1 }));
	op.operands[2] = vaccel_scalar_real(VACCEL_TYPE_F32, amount);
	return op;
}

static inline void add(vaccel_stream_t stream, float *y, const float *x, float amount)
{
	struct vaccel_op op = add_op((uintptr_t)y, (uintptr_t)x, amount);

	OK(vaccel_launch(stream, &op));
}

static inline void *memory_on(vaccel_stream_t stream, size_t size)
{
	void *ptr;

	OK(vaccel_malloc_on(stream, size, 0, &ptr));
	return ptr;
}

static inline vaccel_mempool_t new_pool(unsigned int flags)
{
	vaccel_mempool_t pool;

	OK(vaccel_mempool_create(flags, &pool));
	return pool;
}

#endif
