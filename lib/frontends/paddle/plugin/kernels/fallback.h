/* SPDX-License-Identifier: MIT */
/* Runs on Paddle's CPU kernels the calls that the device cannot. */
#pragma once

#include <map>
#include <set>

#include <paddle/phi/backends/cpu/cpu_context.h>
#include <paddle/phi/core/kernel_context.h>
#include <paddle/phi/core/kernel_factory.h>

#include "call.h"

namespace vaccel_paddle {

/*
 * Gives the call the effect that it would have on the CPU, on its tensors and on the device's
 * random generator. Throws the kernel's errors, the runtime's, and Unimplemented if the fallback is
 * turned off. A kernel that throws leaves the tensors as they were.
 */
void run_on_cpu(const std::string &name, DataType type, phi::KernelContext &arguments);

/* The same, at once. Unless it @uploads them, the results stay on the host. */
void run_on_host(const std::string &name, DataType type, phi::KernelContext &arguments,
		 bool uploads);

/* The same in each replay of the graph that is being captured. */
void capture_host_node(const std::string &name, DataType type, phi::KernelContext &arguments,
		       const phi::KernelArgsDef &parameters);

using Memory = std::shared_ptr<phi::Allocation>;

/* Keeps the tensor's shape, type and offset. */
inline void set_memory(Tensor *tensor, const Memory &memory)
{
	tensor->MoveMemoryHolder();
	tensor->ResetHolder(memory);
}

/*
 * Moves tensors to the host and back. Each device allocation has one host allocation of the same
 * size, so tensors that share memory still do, and no kernel needs to say what it does in place.
 * Only the bytes that the tensors cover are copied.
 */
class Mirror {
public:
	Mirror(const phi::CustomContext &device, const phi::CPUContext &cpu)
		: device_(device), cpu_(cpu)
	{
	}

	void to_host(const std::set<Tensor *> &tensors, const std::set<Tensor *> &outputs);

	/* Uploads the @outputs, and any input that the kernel changed. */
	void to_device(const std::set<Tensor *> &outputs);

private:
	/* An offset and a size, in bytes. */
	using Range = std::pair<size_t, size_t>;

	struct Block {
		Memory device;
		Memory host;
		/* With the hash of what was downloaded. */
		std::map<Range, size_t> read;
		std::set<Range> written;

		size_t hash(Range range) const;
	};

	static Range range_of(const Tensor &tensor);
	Block *block_of(const Memory &memory);
	vaccel_stream_t stream_for(const Block &block) const;

	const phi::CustomContext &device_;
	const phi::CPUContext &cpu_;
	std::list<Block> blocks_;
	/* By the device's allocation, and by the host's. */
	std::map<Memory, Block *> index_;
	/* The memory that each output had when the kernel started. */
	std::map<const Tensor *, Memory> given_;
};

/* Whether an operator's float32 kernel gives the right result for 16-bit floats. */
bool can_widen(const std::string &name);

/*
 * The float32 copy that an optimizer keeps of a 16-bit parameter. Paddle's CPU kernels disagree on
 * it: most ignore it, some update it instead of the parameter, and some update both. All are right
 * if the master serves as the parameter, and the kernel's own update of it goes to a spare tensor.
 */
struct MasterWeight {
	const Tensor *parameter;
	const Tensor *input;
	/* Among the outputs. */
	int position;
	/* A kernel for a list of parameters demands that input and output be one, so gets no spare. */
	bool in_list;
};

std::vector<MasterWeight> find_master_weights(phi::KernelContext &call,
					      const phi::KernelArgsDef &parameters);

/* Turns the 16-bit floats of a call on the host into float32, and its results back. */
class Widening {
public:
	explicit Widening(const phi::CPUContext &cpu) : cpu_(cpu)
	{
	}

	/* Makes @master the wide form of @parameter, and @spare a copy of it. */
	void use_master(const Tensor &parameter, const Tensor &master, Tensor *spare);

	void widen(const std::set<Tensor *> &tensors);
	void narrow(const std::set<Tensor *> &outputs);

private:
	void convert(const Tensor &from, DataType type, Tensor *to) const;

	const phi::CPUContext &cpu_;
	/* By address and length, so that an output that is an input stays one. */
	std::map<std::pair<const void *, int64_t>, Tensor> wide_;
	std::map<const Tensor *, Tensor> narrow_;
};

} // namespace vaccel_paddle
