/* SPDX-License-Identifier: MIT */
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vaccel/collective.h>

#include "../backend.h"

namespace c10::vaccel::distributed {

using Tensors = std::vector<Tensor>;
using Timeout = std::chrono::milliseconds;

/* A timeout as the runtime takes it. PyTorch's 0 is no limit. */
int64_t nanoseconds(Timeout timeout);

/* Like check(), but a communicator's failure is a DistBackendError, as NCCL's is. */
void check_collective(int status);

/*
 * Every rank gives a @value under @topic, and gets those of all, in the order of the ranks.
 * Throws, with their numbers, if some have not done so within @timeout.
 */
std::vector<std::string> exchange_values(c10d::Store &store, const std::string &topic, int rank,
					 int size, const std::string &value, Timeout timeout);

/* Owns the library's communicator for the ranks of @gloo. */
class Communicator {
public:
	/* Waits for the other ranks. */
	Communicator(c10d::Store &store, const intrusive_ptr<c10d::Backend> &gloo,
		     const std::string &name, DeviceIndex device);
	Communicator(const Communicator &) = delete;

	~Communicator()
	{
		leave();
	}

	/* Wait for what is queued, and end the handle. A second call does nothing. */
	void leave() const
	{
		vaccel_comm_destroy(handle);
	}

	/* Set the timeout of all unfinished and later collectives, and return the old one. */
	Timeout exchange_timeout(Timeout timeout);

	const DeviceIndex device;
	const int rank;
	const int size;
	vaccel_comm_t handle = 0;

private:
	std::atomic<Timeout> timeout_;
};

} // namespace c10::vaccel::distributed
