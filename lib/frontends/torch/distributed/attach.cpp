// SPDX-License-Identifier: MIT
/*
 * Makes a Group the back end of our tensors in a process group.
 *
 * Python does that as it makes an "nccl" or "vaccel" group. A "gloo" group may be older than this
 * library, so it gets its Group on the way to PyTorch's own kernel for each collective.
 */
#include "group.h"

namespace c10::vaccel::distributed {
namespace {

using c10d::ProcessGroup;

intrusive_ptr<c10d::Backend> backend_for(ProcessGroup &group, DeviceType type)
{
	return group.hasBackendForDeviceType(type) ? group.getBackend(type) : nullptr;
}

/* Return null for a group that has no Gloo, or that has another back end for our tensors. */
intrusive_ptr<Group> attach(ProcessGroup &group, const std::string &name)
{
	static std::mutex lock;
	const std::lock_guard guard(lock);
	const intrusive_ptr<c10d::Backend> present = backend_for(group, device_type());
	intrusive_ptr<Group> ours = dynamic_intrusive_pointer_cast<Group>(present);

	if (ours && ours->is_bound())
		return ours;

	const intrusive_ptr<c10d::Backend> gloo = present && !ours ? present :
								     backend_for(group, kCPU);
	const auto type = name == "nccl" ? ProcessGroup::NCCL : ProcessGroup::CUSTOM;

	/* PyTorch's "fake" back end takes any tensor, but is registered only for devices it knows. */
	if (gloo && !present && gloo->getBackendName() == "fake")
		group.setBackend(device_type(), group.getBackendType(), gloo);
	if (!gloo || gloo->getBackendName() != "gloo")
		return nullptr;
	if (!ours) {
		ours = make_intrusive<Group>(name, group.getRank(), group.getSize());
		group.setBackend(device_type(), type, ours);
	}
	ours->bind(group, gloo);
	if (name != "gloo")
		group.setDefaultBackend(type);
	return ours;
}

/* PyTorch's kernels call the back end of the device type that they were registered for. */
struct AttachingKernel final : OperatorKernel {
	AttachingKernel(const OperatorHandle &op, size_t group_index)
		: for_cuda(op.getComputedKernelForDispatchKey(DispatchKey::CUDA)),
		  for_vaccel(op.getComputedKernelForDispatchKey(DispatchKey::PrivateUse1)),
		  group_depth(op.schema().arguments().size() - group_index)
	{
	}

	void operator()(const OperatorHandle &op, DispatchKeySet keys, Stack *stack)
	{
		const intrusive_ptr<Group> ours = attach(
			*(stack->end() - group_depth)->toCustomClass<ProcessGroup>(), "gloo");

		if (!ours || !ours->leave_to_gloo(op, stack))
			(device_type() == kCUDA ? for_cuda : for_vaccel).callBoxed(op, keys, stack);
	}

	const SafeKernelFunction for_cuda, for_vaccel;
	/* The place of the process group among the arguments, from the top of the stack. */
	const size_t group_depth;
};

void connect_group(const intrusive_ptr<ProcessGroup> &group, const std::string &name,
		   int64_t device, bool high_priority)
{
	const intrusive_ptr<Group> ours = attach(*group, name);

	TORCH_CHECK(ours, "vaccel needs Gloo in a \"", name, "\" group");
	ours->connect(DeviceIndex(device),
		      high_priority ? device_info(DeviceIndex(device)).max_priority : 0);
}

/* Finish this rank's part of what @group has queued, or with @abort give it up. */
void leave_group(const intrusive_ptr<ProcessGroup> &group, bool abort)
{
	const InternalWaits internal(true);

	if (const auto ours =
		    dynamic_intrusive_pointer_cast<Group>(backend_for(*group, device_type())))
		abort ? ours->abort() : ours->shutdown();
}

/* Wait for the ranks of @group, which needs no back end yet, and name any that do not come. */
void roll_call(const intrusive_ptr<ProcessGroup> &group, int64_t milliseconds)
{
	exchange_values(*group->getStore(), "roll call", group->getRank(), group->getSize(), "here",
			Timeout(milliseconds));
}

} // namespace

TORCH_LIBRARY_IMPL(c10d, PrivateUse1, library)
{
	Dispatcher &dispatcher = Dispatcher::singleton();
	NoWarnings quiet;

	for (const OperatorName &name : dispatcher.getAllOpNames()) {
		const auto op = name.name.starts_with("c10d::") ? dispatcher.findSchema(name) :
								  std::nullopt;
		const auto index = op ? op->schema().argumentIndexWithName("process_group") :
					std::nullopt;

		if (index && op->hasKernelForDispatchKey(DispatchKey::PrivateUse1))
			library.impl(toString(name).c_str(),
				     torch::CppFunction::makeFromBoxedFunctor(
					     std::make_unique<AttachingKernel>(*op, *index)));
	}
}

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("connect_group", connect_group);
	library.def("leave_group", leave_group);
	library.def("roll_call", roll_call);
}

} // namespace c10::vaccel::distributed
