// SPDX-License-Identifier: MIT
/*
 * A CPU kernel inside a graph. The capture gets copies of the inputs into pinned memory, a callback
 * that runs the kernel there, and copies of the results back. So each replay sees new inputs, and
 * draws new random numbers.
 */
#include <cstdio>

#include "stand_ins.h"

namespace vaccel_paddle {
namespace {

size_t bytes_of(const Tensor &tensor)
{
	return tensor.initialized() ? tensor.numel() * phi::SizeOf(tensor.dtype()) : 0;
}

/* The CPU's to Paddle, and within the device's reach. */
Memory pinned_memory(vaccel_stream_t stream, size_t size)
{
	void *address = nullptr;

	if (size) {
		check(vaccel_malloc_on(stream, size, VACCEL_MEMORY_HOST, &address));
		memset(address, 0, size);
	}
	return Memory(new phi::Allocation(address, size, phi::CPUPlace()),
		      [](phi::Allocation *memory) {
			      Internal internal(true);

			      if (memory->ptr())
				      vaccel_free(memory->ptr());
			      delete memory;
		      });
}

/* Paddle has inferred the shapes that do not depend on the inputs' values. */
bool has_fixed_results(phi::KernelContext &call)
{
	for (size_t i = 0; i < call.InputsSize(); i++)
		if (const auto *input = call.MutableInputAt(i); input && !Tensor::classof(input))
			return false;
	for (size_t i = 0; i < call.OutputsSize(); i++)
		if (const auto *output = call.MutableOutputAt(i);
		    output && (!Tensor::classof(output) || output->dims().size() < 0 ||
			       common::contain_unknown_dim(output->dims()) ||
			       output->dtype() == DataType::UNDEFINED))
			return false;
	return true;
}

class HostNode {
public:
	HostNode(const std::string &name, DataType type, const phi::CustomContext &device)
		: name_(name), type_(type), device_(device), stream_(handle(device.stream()))
	{
	}

	void capture(phi::KernelContext &call, const phi::KernelArgsDef &parameters)
	{
		Spares none;

		/* Before the outputs get memory, since one may be an input that is on the CPU. */
		arguments_ = restate(call, parameters, stand_ins_, none, false);
		arguments_.SetDeviceContext(const_cast<phi::CustomContext *>(&device_));
		for (size_t i = 0; i < call.InputsSize(); i++)
			if (const auto *input = static_cast<const Tensor *>(call.MutableInputAt(i)))
				download(*input);
		check(vaccel_stream_add_callback(stream_, replay, this, 0));
		fail_stream_if_kernel_failed();
		for (size_t i = 0; i < call.OutputsSize(); i++)
			if (auto *output = static_cast<Tensor *>(call.MutableOutputAt(i)))
				upload(output);
	}

private:
	/* Tensors that share memory on the device still do. */
	Tensor &pinned_form(const Tensor &tensor)
	{
		Memory &pinned = pinned_[tensor.Holder().get()];
		auto &stand_in = static_cast<Tensor &>(*stand_ins_.of(&tensor));

		if (!pinned)
			pinned = pinned_memory(
				stream_, tensor.Holder()->ptr() ? tensor.Holder()->size() : 0);
		stand_in = tensor;
		set_memory(&stand_in, pinned);
		return stand_in;
	}

	void download(const Tensor &input)
	{
		if (!input.Holder() || input.place().GetType() != phi::AllocationType::CUSTOM)
			return;

		Tensor &pinned = pinned_form(input);

		if (bytes_of(input))
			check(vaccel_copy_async(stream_, pinned.data(), input.data(),
						bytes_of(input)));
	}

	void upload(Tensor *output)
	{
		device_.Alloc(output, output->dtype());

		Tensor &pinned = pinned_form(*output);

		results_.emplace_back(&pinned, pinned);
		if (bytes_of(*output))
			check(vaccel_copy_async(stream_, output->data(), pinned.data(),
						bytes_of(*output)));
	}

	/* A callback cannot fail its stream, but an index that it puts out of range can. */
	void fail_stream_if_kernel_failed()
	{
		failed_ = pinned_memory(stream_, 2 * sizeof(int64_t));

		View words(failed_->ptr(), DataType::INT64, { 2 }), index = words.slice(0, 0, 1);

		Queue(stream_).launch(Operation(VACCEL_OP_GATHER),
				      { words.slice(0, 1, 1), index, index });
	}

	/* A kernel may give a result other memory, but the graph copies from the captured one. */
	void run()
	{
		run_on_host(name_, type_, arguments_, false);
		for (auto &[result, captured] : results_) {
			if (bytes_of(*result) && (bytes_of(*result) != bytes_of(captured) ||
						  result->dtype() != captured.dtype()))
				throw std::runtime_error(
					"a result does not have the size or type that was captured");
			if (bytes_of(*result))
				memmove(captured.data(), result->data(), bytes_of(captured));
			*result = captured;
		}
	}

	static void replay(void *data, int status)
	{
		auto &node = *static_cast<HostNode *>(data);

		try {
			if (!status)
				node.run();
		} catch (const std::exception &error) {
			fprintf(stderr, "vaccel: paddle::%s failed in a graph's replay: %s\n",
				node.name_.c_str(), error.what());
			*static_cast<int64_t *>(node.failed_->ptr()) = 1;
		}
	}

	std::string name_;
	DataType type_;
	const phi::CustomContext &device_;
	vaccel_stream_t stream_;
	StandIns stand_ins_;
	phi::KernelContext arguments_;
	/* By the device's allocation. */
	std::map<const phi::Allocation *, Memory> pinned_;
	/* Each output's stand-in, and a copy of it as it was captured. */
	std::vector<std::pair<Tensor *, Tensor>> results_;
	Memory failed_;
};

} // namespace

void capture_host_node(const std::string &name, DataType type, phi::KernelContext &arguments,
		       const phi::KernelArgsDef &parameters)
{
	const auto &device = arguments.GetDeviceContext<phi::CustomContext>();
	vaccel_stream_t stream = handle(device.stream());

	if (!has_fixed_results(arguments))
		check(vaccel_capture_forbid(
			stream, (name + ", whose result's size depends on the data,").c_str()));

	Internal internal(true);
	auto node = std::make_unique<HostNode>(name, type, device);

	check(vaccel_capture_retain(
		stream, [](void *data) { delete static_cast<HostNode *>(data); }, node.get()));
	node.release()->capture(arguments, parameters);
}

} // namespace vaccel_paddle
