/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_QAIC_INFERENCE_SET_HPP
#define VACCEL_QAIC_INFERENCE_SET_HPP

#include <climits>
#include <mutex>
#include <unordered_map>

#include "inference_handle.hpp"

namespace qaic::rt {

struct InferenceSetProperties;
using shInferenceSetProperties = std::shared_ptr<InferenceSetProperties>;

struct InferenceSetProperties {
	static shInferenceSetProperties defaultProperties()
	{
		return std::make_shared<InferenceSetProperties>();
	}

	QAicProgramProperties programProperties;
	QAicQueueProperties queueProperties;
	std::string name = "InferenceSet";
	uint32_t id = 0;
};

class InferenceSet;
using shInferenceSet = std::shared_ptr<InferenceSet>;

/*
 * Runs a model on numActivations side by side, with setSize handles for each. Any number of
 * threads may use it. Timeouts are in microseconds, and 0 has no limit.
 */
class InferenceSet {
	using State = InferenceHandle::State;
	using DmaBufs = std::vector<std::vector<QBuffer>>;

public:
	static shInferenceSet Factory(const shContext &context, const shQpc &qpc,
				      std::optional<QID> devId, uint32_t setSize,
				      uint32_t numActivations,
				      const shInferenceSetProperties & = nullptr,
				      bool enableProfiling = false)
	{
		return shInferenceSet(new InferenceSet(context, qpc, devId, setSize, numActivations,
						       std::nullopt, enableProfiling));
	}

	/* A set that copies nothing: each handle has a list of dma-bufs, one for each mapping. */
	static shInferenceSet Factory(const shContext &context, const shQpc &qpc,
				      std::optional<QID> devId, uint32_t setSize,
				      uint32_t numActivations, const DmaBufs &infDataVectorDmaBuf,
				      const shInferenceSetProperties & = nullptr,
				      bool enableProfiling = false)
	{
		std::vector<detail::Buffers> dmaBufs;

		for (const auto &buffers : infDataVectorDmaBuf)
			dmaBufs.push_back(detail::buffersOf(buffers));
		return shInferenceSet(new InferenceSet(context, qpc, devId, setSize, numActivations,
						       dmaBufs, enableProfiling));
	}

	/* Take a handle, waiting for one to be put back. */
	QStatus getAvailable(shInferenceHandle &handle, uint64_t timeoutUs = 0)
	{
		vaccel_inference_t inference;
		int err = vaccel_inference_acquire(set_.handle, nanoseconds(timeoutUs), &inference);

		handle = err ? nullptr : newHandle(inference);
		return context_->report("getAvailable", err);
	}

	/* The handle that has this part of a dma-buf, named by any descriptor of it. */
	QStatus getInferenceHandle(const QBuffer &qbufferDma, shInferenceHandle &handle)
	{
		return find(qbufferDma, handle);
	}

	QStatus getInferenceHandle(shInferenceHandle &handle, const QBuffer &qbufferDma)
	{
		return getInferenceHandle(qbufferDma, handle);
	}

	/* A handle that is refused is put back. One that was put back may be submitted again. */
	QStatus submit(const shInferenceHandle &handle, uint32_t id = 0)
	{
		return queue(handle, id, nullptr);
	}

	/* The same, once a handle is available. */
	QStatus submit(const shInferenceVector &vector, uint32_t id = 0, uint64_t timeoutUs = 0)
	{
		shInferenceHandle handle;
		QStatus status = vector ? getAvailable(handle, timeoutUs) : QS_INVAL;

		if (status)
			return status;
		handle->execObj_->set("submit", 0, qpc_->mappings_.size(),
				      detail::buffersOf(vector->getVector(), vector));
		return submit(handle, id);
	}

	/* Take any completed inference. One that failed has already been put back. */
	QStatus getCompleted(shInferenceHandle &handle, uint64_t timeoutUs = 0)
	{
		return collect("getCompleted", nullptr, timeoutUs, handle);
	}

	/* Take a completed inference that has this id, even if it is yet to be submitted. */
	QStatus getCompletedId(shInferenceHandle &handle, uint32_t id, uint64_t timeoutUs = 0)
	{
		uint64_t wanted = id;

		return collect("getCompletedId", &wanted, timeoutUs, handle);
	}

	QStatus putCompleted(const shInferenceHandle &handle)
	{
		if (!owns(handle) || handle->state_ == State::Submitted ||
		    handle->state_ == State::Returned)
			return context_->report("putCompleted", -EINVAL,
						"not a handle that was taken from this set");
		if (handle->state_.exchange(State::Returned) != State::Held)
			return QS_SUCCESS;
		return context_->report("putCompleted",
					vaccel_inference_release(handle->inference_));
	}

	/* Wait for all that was submitted, and put back what nobody has taken. */
	QStatus waitForCompletion(uint64_t timeoutUs = 0)
	{
		int err = vaccel_inference_set_wait(set_.handle, true, nanoseconds(timeoutUs));

		return context_->report("waitForCompletion", err);
	}

private:
	friend class Program;
	friend struct detail::Python;

	InferenceSet(shContext context, shQpc qpc, std::optional<QID> device, uint32_t depth,
		     uint32_t activations,
		     const std::optional<std::vector<detail::Buffers>> &dmaBufs, bool profiling)
		: context_(std::move(context)), qpc_(std::move(qpc)),
		  dmaBufs_(dmaBufs.value_or(std::vector<detail::Buffers>())), profiling_(profiling)
	{
		auto options = detail::sized<vaccel_inference_set_options>();
		std::vector<vaccel_dmabuf> parts;

		if (!context_ || !qpc_ || !depth || !activations)
			throw std::runtime_error(
				"InferenceSet: needs a context, a QPC, a setSize and numActivations");
		if (dmaBufs && dmaBufs_.size() != size_t{ depth } * activations)
			throw std::runtime_error("InferenceSet: each of " +
						 std::to_string(size_t{ depth } * activations) +
						 " handles needs a list of dma-bufs");
		for (const auto &buffers : dmaBufs_) {
			if (buffers.size() != qpc_->mappings_.size() ||
			    !std::all_of(buffers.begin(), buffers.end(), isDmaBuf))
				throw std::runtime_error(
					"InferenceSet: each handle needs a dma-buf for each mapping");
			for (const auto &buffer : buffers)
				parts.push_back({ static_cast<int>(buffer.handle),
						  buffer.wideOffset, buffer.size });
		}
		options.flags = VACCEL_INFERENCE_BORROWS |
				(profiling ? VACCEL_INFERENCE_TIMING : 0);
		options.activations = activations;
		options.depth = depth;
		options.dmabufs = parts.data();
		options.dmabuf_count = parts.size();
		if (qpc_->specialized_) {
			options.inputs = qpc_->shapes_[0].data();
			options.input_count = qpc_->inputs_;
		}
		if (activations == 1 && !dmaBufs) {
			options.retained = qpc_->retained_.data();
			options.retained_count = qpc_->retained_.size();
		}
		detail::require(vaccel_inference_set_create(qpc_->model_.handle,
							    context_->on(device), &options,
							    &set_.handle),
				"InferenceSet");
	}

	QStatus find(const detail::Buffer &dmaBuf, shInferenceHandle &handle)
	{
		vaccel_inference_t inference;
		int err;

		handle = nullptr;
		if (!isDmaBuf(dmaBuf))
			return context_->report("getInferenceHandle", -EINVAL, "not a dma-buf");
		err = vaccel_inference_find(set_.handle, static_cast<int>(dmaBuf.handle),
					    dmaBuf.wideOffset, &inference);
		if (err)
			return context_->report("getInferenceHandle", err);
		handle = latest(inference);
		if (!handle)
			handle = newHandle(inference);
		if (handle->state_ != State::Submitted)
			handle->state_ = State::Held;
		return QS_SUCCESS;
	}

	static int64_t nanoseconds(uint64_t us)
	{
		return us && us < INT64_MAX / 1000 ? static_cast<int64_t>(us) * 1000 :
						     VACCEL_FOREVER;
	}

	static bool isDmaBuf(const QBuffer &buffer)
	{
		return buffer.type == QBUFFER_TYPE_DMABUF && buffer.handle <= INT_MAX;
	}

	static vaccel_inference_info infoOf(vaccel_inference_t inference)
	{
		auto info = detail::sized<vaccel_inference_info>();

		vaccel_inference_get_info(inference, &info);
		return info;
	}

	bool owns(const shInferenceHandle &handle) const
	{
		return handle && handle->set_ == set_.handle;
	}

	shInferenceHandle latest(vaccel_inference_t inference)
	{
		std::lock_guard<std::mutex> guard(lock_);

		return handles_[inference];
	}

	/* The handle that this replaces is destroyed after the lock is released. */
	void remember(shInferenceHandle handle)
	{
		std::lock_guard<std::mutex> guard(lock_);

		handles_[handle->inference_].swap(handle);
	}

	/* It starts with the buffers of the inference's previous handle, however that one ended. */
	shInferenceHandle newHandle(vaccel_inference_t inference)
	{
		auto handle = std::make_shared<InferenceHandle>(), previous = latest(inference);
		ExecObj &exec = *handle->execObj_;

		handle->qpc_ = qpc_;
		handle->set_ = set_.handle;
		handle->inference_ = inference;
		exec.context_ = context_;
		exec.buffers_.resize(qpc_->mappings_.size());
		exec.results_.resize(qpc_->mappings_.size());
		if (!dmaBufs_.empty())
			exec.buffers_ = dmaBufs_[infoOf(inference).index];
		else if (previous)
			exec.buffers_ = previous->execObj_->read(previous->execObj_->buffers_);
		remember(handle);
		return handle;
	}

	bool isOwnDmaBuf(const InferenceHandle &handle, size_t index) const
	{
		const detail::Buffer &own = dmaBufs_[infoOf(handle.inference_).index][index];
		const detail::Buffer &given = handle.execObj_->submitted_[index];

		return isDmaBuf(given) && given.handle == own.handle &&
		       given.wideOffset == own.wideOffset;
	}

	/* Dimensions of the input's own rank tell an empty input from a skipped one. */
	bool isSkipped(const ExecObj &exec, const std::vector<BufferDimensions> &dimensions,
		       size_t index) const
	{
		const detail::Buffer &buffer = exec.submitted_[index];
		bool optional = qpc_->mappings_[index].isPartialBufferAllowed;

		if (index < qpc_->inputs_ && !optional)
			return false;
		if (!dimensions.empty() && detail::skips(dimensions[index]))
			return true;
		if (index >= qpc_->inputs_)
			return !buffer.size && !buffer.isMissing();
		return !buffer.size && !buffer.layout.type &&
		       (dimensions.empty() || detail::bytesOf(dimensions[index]));
	}

	int writeInput(const InferenceHandle &handle,
		       const std::vector<BufferDimensions> &dimensions, size_t index,
		       const char *&cause) const
	{
		const detail::Buffer &buffer = handle.execObj_->submitted_[index];
		const vaccel_port_info &port = qpc_->ports_[index];
		vaccel_array array = buffer.layout;

		array.data = buffer.buf;
		array.bytes = buffer.size;
		/* Programs give a scalar the shape {1}. */
		if (!dimensions.empty() && port.rank) {
			const auto &dims = dimensions[index].second;

			array.type = port.type;
			array.rank = static_cast<uint32_t>(dims.size());
			std::copy(dims.begin(), dims.end(), array.dims);
			if (detail::skips(dimensions[index]) ?
				    port.rank > 1 || port.bytes :
				    !buffer.size && detail::bytesOf(dimensions[index])) {
				cause = "an input that is not retained state cannot be skipped";
				return -EINVAL;
			}
		}
		return vaccel_inference_write(handle.inference_, index, &array);
	}

	/* A refusal that is not the runtime's has its text in @cause. */
	int writeBuffers(InferenceHandle &handle, const char *&cause) const
	{
		const detail::Buffers &buffers = handle.execObj_->submitted_;
		const auto dimensions = handle.execObj_->read(handle.execObj_->dimensions_);
		int err = 0;

		for (size_t i = 0; !cause && !err && i < buffers.size(); i++) {
			const QBuffer &buffer = buffers[i];
			bool skipped = isSkipped(*handle.execObj_, dimensions, i);

			if (!dmaBufs_.empty())
				cause = isOwnDmaBuf(handle, i) ? nullptr :
								 "a handle keeps its dma-bufs";
			else if (buffer.type != QBUFFER_TYPE_HEAP)
				cause = "the set was not made for dma-bufs";
			else if (i >= qpc_->inputs_)
				err = vaccel_inference_set_output(handle.inference_,
								  i - qpc_->inputs_,
								  skipped ? nullptr : buffer.buf,
								  buffer.size);
			else if (skipped)
				err = vaccel_inference_use_retained(handle.inference_, i);
			else if (buffer.buf)
				err = writeInput(handle, dimensions, i, cause);
			else
				cause = "an input has no buffer";
		}
		return cause ? -EINVAL : err;
	}

	/* Submit a handle, with its own buffers unless @buffers are given. */
	QStatus queue(const shInferenceHandle &handle, uint64_t id, const detail::Buffers *buffers)
	{
		const char *cause;
		QStatus status;
		int err = 0;

		if (!owns(handle))
			return context_->report("submit", -EINVAL, "not a handle of this set");
		if (handle->state_ == State::Failed && dmaBufs_.empty())
			err = vaccel_inference_acquire(set_.handle, VACCEL_FOREVER,
						       &handle->inference_);
		else if (handle->state_ != State::Held && latest(handle->inference_) != handle)
			return context_->report(
				"submit", -EINVAL,
				"the handle was put back, and has been taken since");
		else if (handle->state_ != State::Held)
			err = vaccel_inference_claim(handle->inference_);
		if (err)
			return context_->report("submit", err);

		ExecObj &exec = *handle->execObj_;
		const std::string refusal = exec.read(exec.refusal_);

		exec.submitted_ = buffers ? *buffers : exec.read(exec.buffers_);
		exec.write(exec.results_, detail::Buffers(exec.submitted_.size()));
		cause = refusal.empty() ? nullptr : refusal.c_str();
		handle->id_ = id;
		handle->state_ = State::Submitted;
		remember(handle);
		err = writeBuffers(*handle, cause);
		status = context_->report("submit", err, cause);
		if (err)
			vaccel_inference_release(handle->inference_);
		else
			status = context_->report("submit",
						  vaccel_inference_submit(handle->inference_, id));
		if (status)
			handle->state_ = State::Failed;
		return status;
	}

	void keepResults(InferenceHandle &handle) const
	{
		ExecObj &exec = *handle.execObj_;
		detail::Buffers results(exec.submitted_.size());
		const auto dimensions = exec.read(exec.dimensions_);

		for (size_t i = qpc_->inputs_; i < results.size(); i++) {
			vaccel_array array{};

			if (!exec.submitted_[i].isMissing() || isSkipped(exec, dimensions, i) ||
			    vaccel_inference_get_array(handle.inference_, VACCEL_PORT_OUTPUT,
						       i - qpc_->inputs_, &array))
				continue;
			auto *data = static_cast<uint8_t *>(array.data);
			auto copy = std::make_shared<std::vector<uint8_t>>(data,
									   data + array.bytes);

			results[i] = { { copy->size(), copy->data() }, copy };
			results[i].layout = array;
		}
		exec.write(exec.results_, std::move(results));
		if (profiling_) {
			auto info = infoOf(handle.inference_);

			exec.profile_ = { info.submit_ns, info.start_ns, info.end_ns,
					  info.activation };
		}
	}

	QStatus collect(const char *call, const uint64_t *id, uint64_t timeoutUs,
			shInferenceHandle &handle)
	{
		vaccel_inference_t inference = 0;
		int err = vaccel_inference_collect(set_.handle, id, nanoseconds(timeoutUs),
						   &inference);
		QStatus status = context_->report(call, err);

		handle = inference ? latest(inference) : nullptr;
		if (!handle)
			return status;
		handle->state_ = err ? State::Failed : State::Held;
		if (err)
			vaccel_inference_release(inference);
		else
			keepResults(*handle);
		return status;
	}

	shContext context_;
	shQpc qpc_;
	std::vector<detail::Buffers> dmaBufs_;
	bool profiling_;
	/* Guards each inference's latest handle. */
	std::mutex lock_;
	std::unordered_map<vaccel_inference_t, shInferenceHandle> handles_;
	detail::Owned<vaccel_inference_set_destroy> set_;
};

} // namespace qaic::rt

#endif
