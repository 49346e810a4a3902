/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_QAIC_INFERENCE_HANDLE_HPP
#define VACCEL_QAIC_INFERENCE_HANDLE_HPP

#include <algorithm>
#include <mutex>

#include <vaccel/inference.h>

#include "qpc.hpp"

namespace qaic::rt {

namespace detail {

/* A QBuffer as an ExecObj holds it. */
struct Buffer : QBuffer {
	Buffer(const QBuffer &buffer = {}, std::shared_ptr<void> keeper = nullptr)
		: QBuffer(buffer), wideOffset(buffer.offset), owner(std::move(keeper))
	{
	}

	bool isMissing() const
	{
		return type == QBUFFER_TYPE_HEAP && !buf && !owner;
	}

	/* Used in place of @offset, since Python may give one of 4 GiB or more. */
	uint64_t wideOffset;
	/* Keeps the memory alive. Without one, that is up to the program. */
	std::shared_ptr<void> owner;
	/* The element type and the shape, where they are known. Otherwise its type is 0. */
	vaccel_array layout{};
};

using Buffers = std::vector<Buffer>;

inline Buffers buffersOf(const std::vector<QBuffer> &buffers,
			 const std::shared_ptr<void> &owner = nullptr)
{
	Buffers result;

	for (const QBuffer &buffer : buffers)
		result.emplace_back(buffer, owner);
	return result;
}

} // namespace detail

/* An inference's times, on CLOCK_MONOTONIC, and where it ran. */
struct ProfilingInfo {
	int64_t submitNs;
	int64_t startNs;
	int64_t endNs;
	uint32_t activationIndex;
};

class Program;
using shProgram = std::shared_ptr<Program>;
class ExecObj;
using shExecObj = std::shared_ptr<ExecObj>;

/* The buffers of one inference: the inputs and then the outputs. One of size 0 is skipped. */
class ExecObj {
public:
	/* These two are in program.hpp. A timeout of 0 has no limit. */
	static shExecObj Factory(const shContext &context, const shProgram &program);
	QStatus waitForCompletion(uint32_t timeoutMs = 0);

	QStatus setData(const std::vector<QBuffer> &buffers,
			const std::vector<BufferDimensions> &dimensions)
	{
		return set("setData", 0, buffers_.size(), detail::buffersOf(buffers), &dimensions);
	}

	QStatus setData(const std::vector<QBuffer> &buffers)
	{
		return setData(buffers, {});
	}

	/* An output that was given no buffer is in one that lasts until the next submit(). */
	QStatus getData(std::vector<QBuffer> &buffers)
	{
		std::lock_guard<std::mutex> guard(lock_);

		buffers.clear();
		for (size_t i = 0; i < buffers_.size(); i++)
			buffers.push_back(buffers_[i].isMissing() ? results_[i] : buffers_[i]);
		return QS_SUCCESS;
	}

	/* The last completed inference's, in a set made with enableProfiling. */
	QStatus getProfilingInfo(ProfilingInfo &info) const
	{
		info = profile_.value_or(ProfilingInfo{});
		return profile_ ? QS_SUCCESS : QS_UNSUPPORTED;
	}

private:
	friend class InferenceHandle;
	friend class InferenceSet;
	friend class Program;
	friend class Queue;
	friend struct detail::Python;

	/*
	 * Replace the buffers from @first up to @end. A wrong count is remembered, so that submit()
	 * fails too, and does not run the old buffers in place of the new.
	 */
	QStatus set(const char *call, size_t first, size_t end, detail::Buffers buffers,
		    const std::vector<BufferDimensions> *dimensions = nullptr)
	{
		std::string refusal;

		if (buffers.size() != end - first)
			refusal = "the model needs " + std::to_string(end - first) +
				  " buffers here, not " + std::to_string(buffers.size());
		else if (dimensions && !dimensions->empty() && !takes(*dimensions))
			refusal = "each buffer needs dimensions, and at most " +
				  std::to_string(VACCEL_MAX_RANK);
		{
			std::lock_guard<std::mutex> guard(lock_);

			refusal_ = refusal;
			/* A handle keeps what setBufferDimensions() gave it. */
			if (refusal.empty() && dimensions && (program_ || !dimensions->empty()))
				dimensions_ = *dimensions;
			if (refusal.empty())
				std::swap_ranges(buffers.begin(), buffers.end(),
						 buffers_.data() + first);
		}
		return context_->report(call, refusal.empty() ? 0 : -EINVAL, refusal.c_str());
	}

	bool takes(const std::vector<BufferDimensions> &dimensions) const
	{
		auto fits = [](const auto &each) { return each.second.size() <= VACCEL_MAX_RANK; };

		return dimensions.size() == buffers_.size() &&
		       std::all_of(dimensions.begin(), dimensions.end(), fits);
	}

	/* A copy of a member that lock_ guards. */
	template <class Member> Member read(const Member &member) const
	{
		std::lock_guard<std::mutex> guard(lock_);

		return member;
	}

	void write(detail::Buffers &member, detail::Buffers value)
	{
		std::lock_guard<std::mutex> guard(lock_);

		member.swap(value);
	}

	shContext context_;
	/* Null for a handle's. The program's lock guards its last run. */
	shProgram program_;
	std::shared_ptr<void> run_;
	/*
	 * Guards the next four. No buffer is destroyed under it, since its owner's destructor may
	 * wait for Python's lock.
	 */
	mutable std::mutex lock_;
	detail::Buffers buffers_;
	/* Copies of the outputs that were given no buffer, at the same indices. */
	detail::Buffers results_;
	std::vector<BufferDimensions> dimensions_;
	std::string refusal_;
	/* What the last submit() used. The runtime has their addresses until it is collected. */
	detail::Buffers submitted_;
	std::optional<ProfilingInfo> profile_;
};

/*
 * One use of one of a set's inferences, from getAvailable() to putCompleted(). Its outputs can
 * still be read after that.
 */
class InferenceHandle {
public:
	uint32_t id() const
	{
		return static_cast<uint32_t>(id_);
	}

	const shExecObj &execObj() const
	{
		return execObj_;
	}

	/* Inputs are read at submit(), and outputs written when the inference is taken. */
	QStatus setBuffers(const std::vector<QBuffer> &buffers)
	{
		return execObj_->set("setBuffers", 0, qpc_->mappings_.size(),
				     detail::buffersOf(buffers));
	}

	QStatus setInputBuffers(const std::vector<QBuffer> &buffers)
	{
		return execObj_->set("setInputBuffers", 0, qpc_->inputs_,
				     detail::buffersOf(buffers));
	}

	QStatus setOutputBuffers(const std::vector<QBuffer> &buffers)
	{
		return execObj_->set("setOutputBuffers", qpc_->inputs_, qpc_->mappings_.size(),
				     detail::buffersOf(buffers));
	}

	QStatus getBuffers(std::vector<QBuffer> &buffers) const
	{
		return execObj_->getData(buffers);
	}

	/* One for each mapping. Those of the inputs settle a model's open dimensions. */
	QStatus setBufferDimensions(const std::vector<BufferDimensions> &dimensions)
	{
		std::lock_guard<std::mutex> guard(execObj_->lock_);

		if (!execObj_->takes(dimensions))
			return QS_INVAL;
		execObj_->dimensions_ = dimensions;
		return QS_SUCCESS;
	}

private:
	friend class InferenceSet;
	friend class Program;
	friend struct detail::Python;

	/* A Failed handle is already back in its set: a program may well never put it back. */
	enum class State {
		Held,
		Submitted,
		Returned,
		Failed
	};

	shQpc qpc_;
	shExecObj execObj_ = std::make_shared<ExecObj>();
	vaccel_inference_set_t set_ = 0;
	vaccel_inference_t inference_ = 0;
	std::atomic<State> state_{ State::Held };
	uint64_t id_ = 0;
};

using shInferenceHandle = std::shared_ptr<InferenceHandle>;

} // namespace qaic::rt

#endif
