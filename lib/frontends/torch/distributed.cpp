// SPDX-License-Identifier: MIT
/*
 * Collectives. Gloo knows only CPU and CUDA memory, so each call hands it CPU copies,
 * taken on the current stream. The results return on the stream that first waits for them.
 *
 * NCCL runs a group's collectives in order, so programs often wait only for the last of several.
 * Here too, a wait brings back the results of the group's earlier collectives.
 */
#include <list>
#include <mutex>

#include <c10/core/Event.h>
#include <c10/util/CallOnce.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "fallback.h"
#include "usage.h"

namespace c10::vaccel {
namespace {

Stream current_stream_of(Device device)
{
	return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

class StagedWork final : public c10d::Work {
public:
	StagedWork(intrusive_ptr<Work> cpu, Mirrors mirrors, IValue outputs, const Usage &usage,
		   Device device)
		: Work(-1, cpu->retrieveOpType()), cpu_(std::move(cpu)),
		  mirrors_(std::move(mirrors)), outputs_(std::move(outputs)), usage_(usage),
		  device_(device), progress_(device.type())
	{
		progress_.record(current_stream_of(device_));
	}

	static void enqueue(intrusive_ptr<StagedWork> work,
			    const intrusive_ptr<c10d::ProcessGroup> &group)
	{
		const std::lock_guard lock(queue_mutex_);

		queue_.remove_if([](const Queued &queued) { return queued.group.expired(); });
		queue_.push_back({ std::move(work), weak_intrusive_ptr(group) });
	}

	bool wait(std::chrono::milliseconds timeout) override
	{
		for (const Queued &earlier : dequeue_with_earlier())
			if (!earlier.work->finish(timeout))
				return false;
		return finish(timeout);
	}

	bool isCompleted() override
	{
		return written_.test_once() || (cpu_->isCompleted() && wait(kNoTimeout));
	}

	int sourceRank() const override
	{
		return cpu_->sourceRank();
	}

	std::vector<Tensor> result() override
	{
		std::vector<Tensor> tensors;

		for_each_tensor(outputs_, [&](const Tensor &tensor) { tensors.push_back(tensor); });
		return tensors;
	}

	/* The future is complete, and orders its users' streams after the copies back. */
	intrusive_ptr<ivalue::Future> getFuture() override
	{
		const std::vector<Tensor> tensors = result();
		std::vector<Device> devices;

		if (!tensors.empty())
			devices.push_back(tensors[0].device());

		auto future = make_intrusive<ivalue::Future>(ListType::ofTensors(), devices);

		wait(kNoTimeout);
		future->markCompleted(tensors);
		return future;
	}

private:
	struct Queued {
		intrusive_ptr<StagedWork> work;
		weak_intrusive_ptr<c10d::ProcessGroup> group;
	};

	/* Take this work off the queue, and take and return its group's earlier ones. */
	std::list<Queued> dequeue_with_earlier()
	{
		const std::lock_guard lock(queue_mutex_);
		const auto self = std::ranges::find_if(queue_, [&](const Queued &queued) {
			return queued.work.get() == this;
		});
		std::list<Queued> earlier;

		if (self == queue_.end())
			return earlier;
		for (auto next = queue_.begin(); next != self;)
			if (const auto queued = next++; queued->group == self->group)
				earlier.splice(earlier.end(), queue_, queued);
		queue_.erase(self);
		return earlier;
	}

	bool finish(std::chrono::milliseconds timeout)
	{
		if (!cpu_->wait(timeout))
			return false;

		const Stream stream = current_stream_of(device_);

		c10::call_once(written_, [&] {
			const Running running(usage_);
			const at::AutoDispatchBelowADInplaceOrView no_autograd;

			progress_.block(stream);
			mirrors_.write_back(outputs_);
			progress_.record(stream);
		});
		progress_.block(stream);
		return true;
	}

	/* Collectives that nobody has waited for, oldest first. It may outlive the devices. */
	static inline std::list<Queued> &queue_ = *new std::list<Queued>;
	static inline std::mutex queue_mutex_;

	const intrusive_ptr<Work> cpu_;
	const Mirrors mirrors_;
	const IValue outputs_;
	const Usage &usage_;
	const Device device_;
	/* Recorded after the copies to the CPU, and again after those back. */
	Event progress_;
	c10::once_flag written_;
};

Device device_of(const Stack &arguments)
{
	std::optional<Device> device;

	for (const IValue &argument : arguments)
		for_each_tensor(argument, [&](const Tensor &tensor) {
			if (!device && !tensor.is_cpu())
				device = tensor.device();
		});
	TORCH_INTERNAL_ASSERT(device);
	return *device;
}

/* For these NCCL counts only elements, while Gloo wants the parts joined along dimension 0. */
bool ignores_shapes(const std::string &name)
{
	return name == "c10d::_allgather_base_" || name == "c10d::_reduce_scatter_base_" ||
	       name == "c10d::allgather_into_tensor_coalesced_" ||
	       name == "c10d::reduce_scatter_tensor_coalesced_";
}

Tensor flattened(const Tensor &tensor)
{
	return tensor.is_contiguous() ? tensor.view(-1) : tensor;
}

/* The first argument receives; the results are that argument, if any, and the work. */
void run_collective(const OperatorHandle &op, Stack *stack)
{
	const FunctionSchema &schema = op.schema();
	const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
	const std::string &name = schema.name();
	const bool receives = name != "c10d::send" && name != "c10d::barrier";
	const bool only_receives = schema.arguments()[0].name().starts_with("output") ||
				   name.starts_with("c10d::recv");
	const Usage &usage = Usage::of(schema.operator_name());
	const Running running(usage);
	Mirrors mirrors;
	Stack cpu(arguments.size());

	/* Inputs first, in case one is the output too. */
	for (size_t i = arguments.size(); i--;)
		cpu[i] = mirrors.to_cpu(arguments[i],
					i || (name != "c10d::barrier" && !only_receives));
	if (ignores_shapes(name))
		for (IValue &argument : cpu)
			argument = map_tensors(argument, flattened);
	op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &cpu);
	if (cpu.size() == 2)
		stack->push_back(arguments[0]);

	auto work = make_intrusive<StagedWork>(cpu.back().toCustomClass<c10d::Work>(),
					       std::move(mirrors),
					       receives ? arguments[0] : IValue(), usage,
					       device_of(arguments));

	/* A send or a receive is in no order with the group's other work. */
	if (name != "c10d::send" && !name.starts_with("c10d::recv")) {
		const IValue &group = arguments.at(*schema.argumentIndexWithName("process_group"));

		StagedWork::enqueue(work, group.toCustomClass<c10d::ProcessGroup>());
	}
	stack->emplace_back(intrusive_ptr<c10d::Work>(std::move(work)));
}

} // namespace

TORCH_LIBRARY_IMPL(c10d, PrivateUse1, library)
{
	/* PyTorch has kernels here, which pass our tensors on as they are. We mean to replace them. */
	NoWarnings quiet;

	for (const char *name : { "_allgather_base_",
				  "_reduce_scatter_base_",
				  "allgather_",
				  "allgather_coalesced_",
				  "allgather_into_tensor_coalesced_",
				  "allreduce_",
				  "allreduce_coalesced_",
				  "alltoall_",
				  "alltoall_base_",
				  "barrier",
				  "broadcast_",
				  "gather_",
				  "gather_into_tensor_",
				  "recv_",
				  "recv_any_source_",
				  "reduce_",
				  "reduce_scatter_",
				  "reduce_scatter_tensor_coalesced_",
				  "scatter_",
				  "send" })
		library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_collective>());
}

} // namespace c10::vaccel
