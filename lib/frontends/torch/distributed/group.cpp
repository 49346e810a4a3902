// SPDX-License-Identifier: MIT
/* A group's life, and the streams that its collectives run on. */
#include "group.h"

namespace c10::vaccel::distributed {
namespace {

/* Issue @calls as one of the library's groups, so that their sends and receives run at once. */
void issue_together(ArrayRef<Call> calls, Staging &staging)
{
	check(vaccel_group_begin());
	try {
		for (const Call &call : calls)
			call.issue(staging);
	} catch (...) {
		vaccel_group_end();
		throw;
	}
	check_collective(vaccel_group_end());
	staging.finish();
}

std::optional<DeviceIndex> device_of(ArrayRef<Call> calls)
{
	for (const Call &call : calls)
		for (const Tensors *tensors : { &call.outputs, &call.inputs })
			for (const Tensor &tensor : *tensors)
				if (!tensor.is_cpu())
					return tensor.device().index();
	return std::nullopt;
}

} // namespace

const Usage &usage_of(const char *name, bool asynchronous)
{
	return Usage::of({ std::string("c10d::") + name + (asynchronous ? " (async)" : ""), "" });
}

const Tensor &only(const Tensors &tensors)
{
	TORCH_CHECK_VALUE(tensors.size() == 1, "A rank gives a collective one tensor, but got ",
			  tensors.size());
	return tensors[0];
}

void Group::check_rank(int64_t rank) const
{
	TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "A group of ", size_, " has no rank ", rank);
}

const Tensors &Group::for_each_rank(const TensorLists &lists) const
{
	TORCH_CHECK_VALUE(lists.size() == 1 && std::ssize(lists[0]) == size_,
			  "The collective needs one list, with a tensor for each of ", size_,
			  " ranks");
	return lists[0];
}

void Group::bind(const c10d::ProcessGroup &owner, intrusive_ptr<Backend> gloo)
{
	store_ = owner.getStore();
	setGroupUid(gloo->getGroupUid());
	setGroupDesc(owner.getGroupDesc());
	gloo_ = std::move(gloo);
}

void Group::connect(DeviceIndex device, int priority)
{
	const std::lock_guard guard(lock_);

	if (communicator_.load())
		return;
	TORCH_CHECK(store_, "vaccel needs a process group that has a store");
	priority_ = priority;
	last_device_ = device;
	if (!transfer_counts_)
		transfer_counts_.emplace(store_, rank_, size_);
	try {
		communicator_ = std::make_shared<Communicator>(
			*store_, gloo_, str("process group ", getGroupUid()), device);
	} catch (DistBackendError &error) {
		if (named_gloo())
			error.add_context("If it gave CPU tensors, set VACCEL_TORCH_GLOO=1");
		throw;
	}
}

std::shared_ptr<OwnStream> Group::own_stream(DeviceIndex device, bool for_gloo)
{
	const std::lock_guard guard(lock_);
	std::shared_ptr<OwnStream> &stream = streams_[{ device, for_gloo }];

	if (!stream)
		stream = std::make_shared<OwnStream>(device, priority_);
	return stream;
}

/*
 * An asynchronous collective runs on the group's stream, after the current one; a synchronous one
 * runs on the current stream. If the tensors are not on the communicator's device, that stream
 * only copies them there and back, around the collective on the group's stream of that device.
 */
void Group::queue(ArrayRef<Call> calls, StreamWork &work, bool asynchronous, Timeout timeout)
{
	const DeviceIndex device = device_of(calls).value_or(last_device_);

	connect(device, 0);
	last_device_ = device;

	const Running running(usage_of(calls.size() == 1 ? calls[0].name : "batch", asynchronous));
	const at::AutoDispatchBelowADInplaceOrView no_autograd;
	const c10::impl::ExcludeDispatchKeyGuard no_modes(python_ks);
	const std::shared_ptr<Communicator> communicator = communicator_;
	const std::shared_ptr<OwnStream> owner = asynchronous ? own_stream(device) : nullptr;
	const VaccelStream current = getCurrentVaccelStream(device);
	const VaccelStream stream = owner ? owner->stream : current;
	const VaccelStream carrier = device == communicator->device ?
					     stream :
					     own_stream(communicator->device)->stream;
	const VaccelStreamGuard on_stream(stream), on_carrier(carrier);
	Staging staging(*communicator, carrier);

	communicator->exchange_timeout(
		timeout == c10d::kUnsetTimeout ? getBackendOptions()->timeout : timeout);
	wait_for_stream(stream, current);
	wait_for_stream(carrier, stream);
	issue_together(calls, staging);
	wait_for_stream(stream, carrier);
	work.queued(stream, owner, communicator);
}

Group::WorkPtr Group::submit(Call call, bool asynchronous, Timeout timeout)
{
	const std::lock_guard guard(lock_);

	if (batch_) {
		batch_->work->keep(call.inputs, call.outputs);
		batch_->calls.push_back(std::move(call));
		return batch_->work;
	}

	auto work = make_intrusive<StreamWork>(call.type, ++sequence_,
					       (name_ + ":" + call.name).c_str(), call.inputs);

	work->keep(call.inputs, call.outputs);
	queue(call, *work, asynchronous, timeout);
	return work;
}

bool Group::supportsCoalescing() const
{
	return !named_gloo();
}

/* An exception inside a batch skips endCoalescing(), so a batch may be left over. */
void Group::startCoalescing()
{
	const std::lock_guard guard(lock_);

	batch_ = { {},
		   make_intrusive<StreamWork>(c10d::OpType::COALESCED, ++sequence_,
					      str(name_, ":coalesced").c_str()) };
}

Group::WorkPtr Group::endCoalescing()
{
	const std::lock_guard guard(lock_);
	const std::optional<Batch> batch = std::exchange(batch_, std::nullopt);

	TORCH_CHECK(batch, "There is no batch of collectives to end");
	if (batch->calls.empty())
		batch->work->queued(getCurrentVaccelStream(), nullptr, nullptr);
	else
		queue(batch->calls, *batch->work, true, c10d::kUnsetTimeout);
	return batch->work;
}

const std::string Group::getBackendName() const
{
	return name_;
}

intrusive_ptr<c10d::Backend::Options> Group::getBackendOptions()
{
	return gloo_ ? gloo_->getBackendOptions() : make_intrusive<Options>(name_);
}

void Group::setTimeout(Timeout timeout)
{
	if (gloo_)
		gloo_->setTimeout(timeout);
}

/* Every rank counts from 0. */
void Group::setSequenceNumberForGroup()
{
}

uint64_t Group::getSequenceNumberForGroup()
{
	const std::lock_guard guard(lock_);

	return sequence_;
}

bool Group::supportsSplitting() const
{
	return true;
}

/* PyTorch splits Gloo too. The new back end is then bound and connected like any other. */
intrusive_ptr<c10d::Backend> Group::split(const intrusive_ptr<c10d::Store> &,
					  const std::vector<int> &ranks,
					  const intrusive_ptr<Options> &)
{
	const auto place = std::ranges::find(ranks, rank_);

	if (place == ranks.end())
		return nullptr;
	return make_intrusive<Group>(name_, int(place - ranks.begin()), int(ranks.size()));
}

c10d::ErrorType Group::getError()
{
	const std::shared_ptr<Communicator> communicator = communicator_;

	switch (communicator ? -vaccel_comm_status(communicator->handle) : 0) {
	case 0:
	case EBADF:
		return c10d::ErrorType::SUCCESS;
	case ETIME:
		return c10d::ErrorType::TIMEOUT;
	case ECONNRESET:
		return c10d::ErrorType::REMOTE_ERROR;
	default:
		return c10d::ErrorType::COMM_ERROR;
	}
}

void Group::abort()
{
	if (const std::shared_ptr<Communicator> communicator = communicator_)
		vaccel_comm_abort(communicator->handle);
}

void Group::shutdown()
{
	if (const std::shared_ptr<Communicator> communicator = communicator_)
		communicator->leave();
}

} // namespace c10::vaccel::distributed
