// SPDX-License-Identifier: MIT
/*
 * Collectives. Gloo knows only CPU and CUDA memory, so each call hands it CPU copies,
 * taken on the current stream. The results return on the stream that waits for them.
 */
#include <c10/util/CallOnce.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "fallback.h"
#include "usage.h"

namespace c10::vaccel {
namespace {

class StagedWork final : public c10d::Work {
public:
	StagedWork(intrusive_ptr<Work> cpu, Mirrors mirrors, IValue outputs, const Usage &usage)
		: Work(-1, cpu->retrieveOpType()), cpu_(std::move(cpu)),
		  mirrors_(std::move(mirrors)), outputs_(std::move(outputs)), usage_(usage)
	{
	}

	bool wait(std::chrono::milliseconds timeout) override
	{
		if (!cpu_->wait(timeout))
			return false;
		c10::call_once(written_, [&] {
			const Running running(usage_);
			const at::AutoDispatchBelowADInplaceOrView no_autograd;

			mirrors_.write_back(outputs_);
		});
		return true;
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
	const intrusive_ptr<Work> cpu_;
	const Mirrors mirrors_;
	const IValue outputs_;
	const Usage &usage_;
	c10::once_flag written_;
};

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
	op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &cpu);
	if (cpu.size() == 2)
		stack->push_back(arguments[0]);
	stack->emplace_back(intrusive_ptr<c10d::Work>(make_intrusive<StagedWork>(
		cpu.back().toCustomClass<c10d::Work>(), std::move(mirrors),
		receives ? arguments[0] : IValue(), usage)));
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
