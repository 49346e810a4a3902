/* SPDX-License-Identifier: MIT */
#pragma once

#include "communicator.h"

namespace c10::vaccel::distributed {

/* A tensor's elements, as the library takes them. */
struct Span {
	void *data;
	size_t count;
	unsigned int type;
};

/*
 * Hands tensors to the library, inside one of its groups of calls.
 *
 * The library takes contiguous memory of the communicator's device. Any other tensor gets a copy
 * there, which is filled before the calls are queued and copied back after them. The copies are
 * allocated and used on @stream, which must be current, so they need not outlive this object.
 */
class Staging {
public:
	Staging(const Communicator &communicator, vaccel_stream_t stream)
		: comm(communicator.handle), stream(stream), rank(communicator.rank),
		  size(communicator.size), device_(device_type(), communicator.device)
	{
	}

	Span read(const Tensor &tensor);
	Span write(const Tensor &tensor);
	Span update(const Tensor &tensor);

	/* The elements of @parts, one after another. They all have the same type and count. */
	Span read_joined(const Tensors &parts);
	Span write_joined(const Tensors &parts);

	/* An uninitialised tensor of @rows, each with as many elements as @like. */
	Tensor temporary(int64_t rows, const Tensor &like);

	/* Have finish() run @step. */
	void afterwards(std::function<void()> step)
	{
		steps_.push_back(std::move(step));
	}

	/* Call this once the library's group has ended. */
	void finish() const;

	const vaccel_comm_t comm;
	const vaccel_stream_t stream;
	const int rank;
	const int size;

private:
	Span stage(const Tensor &tensor, bool is_read, bool is_written);

	const Device device_;
	Tensors temporaries_;
	std::vector<std::function<void()>> steps_;
};

/* The library's type for @type, or for each half of a complex number; else VACCEL_TYPE_NONE. */
unsigned int collective_type(ScalarType type);

/* Copy between two tensors of the same type and count, and of any shapes. */
void move_elements(const Tensor &to, const Tensor &from);

/* Throw unless @tensor has the type of @like, and @parts times its elements. */
void check_parts(const Tensor &tensor, int64_t parts, const Tensor &like);

/* Check a list with a tensor for each rank against @own, this rank's. Say if all are its size. */
bool are_even(const Tensors &parts, const Tensor &own, int rank);

/* Each of @wholes must have a part like its own in @parts for each of @ranks. */
void check_wholes(const Tensors &wholes, int ranks, const Tensors &parts);

} // namespace c10::vaccel::distributed
