// SPDX-License-Identifier: MIT
#include "work.h"

#include <c10/util/env.h>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <vaccel/check.h>

namespace c10::vaccel::distributed {
namespace {

VaccelStream create_stream(DeviceIndex device, int priority)
{
	const VaccelGuard guard(device);
	vaccel_stream_options options = {};
	vaccel_stream_t handle;

	options.size = sizeof(options);
	options.priority = priority;
	check(vaccel_stream_create(VACCEL_CURRENT, &options, &handle));
	return getStreamFromExternal(handle);
}

bool waits_block_host()
{
	return utils::get_env("TORCH_NCCL_BLOCKING_WAIT") == "1" ||
	       utils::get_env("NCCL_BLOCKING_WAIT") == "1";
}

} // namespace

OwnStream::OwnStream(DeviceIndex device, int priority) : stream(create_stream(device, priority))
{
}

/* The look-up fails in a forked child and after shutdown, when the stream is gone anyway. */
OwnStream::~OwnStream()
{
	vaccel_stream_t handle;

	if (!vaccel_stream_from_id(stream.device_index(), stream.id(), &handle))
		vaccel_stream_destroy(handle);
}

void wait_for_stream(VaccelStream waiter, VaccelStream source)
{
	const InternalWaits gets_no_advice(true);

	if (waiter != source)
		check_collective(vaccel_stream_wait_stream(waiter, source));
}

StreamWork::StreamWork(c10d::OpType type, uint64_t sequence, const char *title,
		       const std::optional<Tensors> &inputs)
	: Work(-1, type, title, inputs), sequence_(sequence)
{
}

/* If nobody has waited, the allocator must keep the tensors' memory until the collective ends. */
StreamWork::~StreamWork()
{
	vaccel_stream_t handle;

	if (!owner_ || vaccel_stream_from_id(stream_->device_index(), stream_->id(), &handle))
		return;
	for (const Tensor &tensor : unwaited_)
		if (const void *address = tensor.storage().data(); address && !tensor.is_cpu())
			vaccel_record_stream(const_cast<void *>(address), handle);
}

void StreamWork::keep(const Tensors &inputs, const Tensors &outputs)
{
	outputs_.insert(outputs_.end(), outputs.begin(), outputs.end());
	for (const Tensors *tensors : { &inputs, &outputs })
		unwaited_.insert(unwaited_.end(), tensors->begin(), tensors->end());
}

void StreamWork::queued(VaccelStream stream, std::shared_ptr<OwnStream> owner,
			std::shared_ptr<Communicator> communicator)
{
	end_.record(stream);
	stream_ = stream;
	owner_ = std::move(owner);
	communicator_ = communicator;
	if (recordFunctionEndCallback_)
		std::exchange(recordFunctionEndCallback_, nullptr)();
}

vaccel_event_t StreamWork::end() const
{
	TORCH_CHECK(stream_, "This work is part of a batch that has not been queued");
	return vaccel_event_t(end_.eventId());
}

void StreamWork::check_communicator() const
{
	if (const std::shared_ptr<Communicator> communicator = communicator_.lock())
		if (const int status = vaccel_comm_status(communicator->handle); status != -EBADF)
			check_collective(status);
}

/* The communicator is given the time to run out first, since it can name the rank that is late. */
void StreamWork::wait_on_host(Timeout timeout) const
{
	constexpr std::chrono::seconds kMargin(2);
	const Scoped<vaccel_wait_reason, vaccel_check_set_wait_reason> gets_no_advice(
		VACCEL_WAIT_FOR_LIBRARY);
	const std::shared_ptr<Communicator> communicator = communicator_.lock();

	if (timeout == kNoTimeout)
		return check_collective(vaccel_event_synchronize(end(), VACCEL_FOREVER));

	const Timeout usual = communicator ? communicator->exchange_timeout(timeout) : timeout;
	const int status = vaccel_event_synchronize(end(), nanoseconds(timeout + kMargin));

	if (communicator)
		communicator->exchange_timeout(usual);
	TORCH_CHECK_WITH(DistBackendError, status != -ETIMEDOUT,
			 "vaccel error: ", c10d::opTypeToString(opType_), " timed out after ",
			 timeout.count(), " ms");
	check_collective(status);
}

/* In a batch, PyTorch waits for each synchronous call before the batch has been queued. */
bool StreamWork::wait(Timeout timeout)
{
	if (!stream_)
		return true;
	synchronize();
	if (timeout != kNoTimeout || opType_ == c10d::OpType::BARRIER || waits_block_host())
		wait_on_host(timeout);
	check_communicator();
	return true;
}

void StreamWork::synchronize()
{
	const vaccel_event_t event = end();
	const VaccelStream current = getCurrentVaccelStream(stream_->device_index());
	Tensors released;

	if (const InternalWaits gets_no_advice(true); current != *stream_)
		check_collective(vaccel_stream_wait_event(current, event));
	if (c10d::allow_inflight_collective_as_graph_input())
		c10d::unregister_work(intrusive_ptr<Work>::unsafe_reclaim_from_nonowning(this));

	/* Freeing a tensor may need Python's lock, so that comes after ours is dropped. */
	const std::lock_guard guard(mutex_);

	released.swap(unwaited_);
}

void StreamWork::blockCurrentStream()
{
	synchronize();
}

bool StreamWork::isCompleted()
{
	return stream_ && vaccel_event_query(end()) != -EAGAIN;
}

bool StreamWork::isSuccess() const
{
	return !exception();
}

std::exception_ptr StreamWork::exception() const
{
	try {
		check_communicator();
		return nullptr;
	} catch (const std::exception &) {
		return std::current_exception();
	}
}

Tensors StreamWork::result()
{
	return outputs_;
}

/* The future is complete at once. It orders its users' streams after the collective's stream. */
intrusive_ptr<ivalue::Future> StreamWork::getFuture()
{
	const std::lock_guard guard(mutex_);

	end();
	if (!future_) {
		const VaccelStreamGuard on_stream(*stream_);

		future_ = make_intrusive<ivalue::Future>(ListType::ofTensors(),
							 std::vector{ stream_->device() });
		future_->markCompleted(outputs_);
	}
	return future_;
}

uint64_t StreamWork::getSequencenumber() const
{
	return sequence_;
}

} // namespace c10::vaccel::distributed
