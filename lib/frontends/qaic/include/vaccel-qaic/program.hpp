/* SPDX-License-Identifier: MIT */
/* Programs and queues: ExecObjs that run in order, on an inference set of one activation. */
#ifndef VACCEL_QAIC_PROGRAM_HPP
#define VACCEL_QAIC_PROGRAM_HPP

#include <list>
#include <sstream>

#include "inference_set.hpp"

namespace qaic::rt {

/* A QPC on a device. Its retained state lasts from activate() to deactivate(). */
class Program {
public:
	/* With no device, it runs on the first of devMapping, or else of the context. */
	static shProgram Factory(const shContext &context, std::optional<QID> devId,
				 const shQpc &qpc, const QAicProgramProperties &properties = {})
	{
		std::istringstream mapping(properties.devMapping ? properties.devMapping : "");

		if (!context || !qpc)
			throw std::runtime_error("Program: needs a context and a QPC");
		context->on(devId);
		for (std::string text; std::getline(mapping, text, ':');) {
			const char *end = text.data() + text.size();
			QID device = 0;
			auto parsed = std::from_chars(text.data(), end, device);

			if (parsed.ptr != end || parsed.ec != std::errc())
				throw std::runtime_error("Program: devMapping has \"" + text +
							 "\" for a device");
			context->on(device);
			devId = devId.value_or(device);
		}
		return shProgram(new Program(context, devId, qpc));
	}

	/* Put the weights on the device. An ExecObj's first run does so too. */
	QStatus load()
	{
		std::lock_guard<std::mutex> guard(lock_);

		return start("load");
	}

	QStatus activate()
	{
		std::lock_guard<std::mutex> guard(lock_);

		deactivated_ = false;
		return start("activate");
	}

	/* Wait for what is queued, and free the device's memory. Runs fail until activate(). */
	QStatus deactivate()
	{
		std::lock_guard<std::mutex> guard(lock_);
		QStatus status = drain("deactivate", 0);

		if (!status) {
			deactivated_ = true;
			set_.reset();
		}
		return status;
	}

	QStatus unload()
	{
		return deactivate();
	}

private:
	friend class ExecObj;
	friend class Queue;
	friend struct detail::Python;

	/* One run of an ExecObj. Its handle is null once it has been collected. */
	struct Run {
		shInferenceHandle handle;
		QStatus status = QS_INVAL;
		detail::Buffers results;
	};

	Program(shContext context, std::optional<QID> device, shQpc qpc)
		: context_(std::move(context)), device_(device), qpc_(std::move(qpc))
	{
	}

	/* How many runs may be under way. Each has room for all outputs, and state is large. */
	uint32_t depth() const
	{
		return qpc_->retained_.empty() ? 16 : 2;
	}

	QStatus start(const char *call)
	{
		try {
			if (!set_)
				set_ = InferenceSet::Factory(context_, qpc_, device_, depth(), 1);
		} catch (const std::runtime_error &error) {
			return context_->report(call, -EIO, error.what());
		}
		return QS_SUCCESS;
	}

	/* A program shapes an output by the dimensions that it gave, so those must be right. */
	QStatus checkOutputs(const char *call, const InferenceHandle &handle) const
	{
		const ExecObj &exec = *handle.execObj_;

		for (size_t i = qpc_->inputs_; i < exec.dimensions_.size(); i++) {
			vaccel_array array{};

			vaccel_inference_get_array(handle.inference_, VACCEL_PORT_OUTPUT,
						   i - qpc_->inputs_, &array);
			if (exec.submitted_[i].size && !detail::skips(exec.dimensions_[i]) &&
			    detail::bytesOf(exec.dimensions_[i]) != array.bytes)
				return context_->report(call, -EINVAL,
							("the dimensions of output \"" +
							 qpc_->mappings_[i].bufferName +
							 "\" do not make its " +
							 std::to_string(array.bytes) + " bytes")
								.c_str());
		}
		return QS_SUCCESS;
	}

	/* Collect a run. The result is that of the wait; the run has its own. */
	QStatus finish(const char *call, const std::shared_ptr<Run> &run, uint64_t timeoutUs)
	{
		shInferenceHandle handle;

		if (!run->handle)
			return QS_SUCCESS;
		QStatus status = set_->collect(call, &run->handle->id_, timeoutUs, handle);

		if (!handle)
			return status;
		run->status = status ? status : checkOutputs(call, *handle);
		run->results = handle->execObj_->results_;
		run->handle = nullptr;
		running_.remove(run);
		return set_->putCompleted(handle);
	}

	/* Collect the oldest runs, until only @left are under way. */
	QStatus drain(const char *call, size_t left)
	{
		QStatus status = QS_SUCCESS;

		while (!status && running_.size() > left)
			status = finish(call, std::shared_ptr<Run>(running_.front()), 0);
		return status;
	}

	/* As on a card, shapes that the model does not take fail the wait, and not this call. */
	QStatus submit(const std::shared_ptr<Run> &run, const detail::Buffers &buffers,
		       const std::vector<BufferDimensions> &dimensions)
	{
		shInferenceHandle handle;

		if (deactivated_)
			return context_->report("enqueue", -EINVAL, "the program is deactivated");
		if (QStatus status = start("enqueue"))
			return status;
		if (QStatus status = drain("enqueue", depth() - 1))
			return status;
		if (!qpc_->allows(buffers, dimensions)) {
			context_->report("enqueue", -EINVAL,
					 "No matching dimension found in specializations.json");
			return QS_SUCCESS;
		}
		if (QStatus status = set_->getAvailable(handle))
			return status;
		handle->execObj_->dimensions_ = dimensions;
		run->status = set_->queue(handle, ++serial_, &buffers);
		if (!run->status) {
			run->handle = handle;
			running_.push_back(run);
		}
		return run->status == QS_INVAL ? QS_SUCCESS : run->status;
	}

	/* Run an ExecObj, with its own buffers unless @buffers are given. */
	QStatus enqueue(ExecObj &exec, const detail::Buffers *buffers)
	{
		std::lock_guard<std::mutex> guard(lock_);
		const std::string refusal = exec.read(exec.refusal_);
		auto run = std::make_shared<Run>();
		auto previous = std::static_pointer_cast<Run>(exec.run_);

		if (previous && previous->handle)
			return context_->report(
				"enqueue", -EBUSY,
				"the ExecObj is queued, and has not been waited for");
		exec.run_ = nullptr;
		if (!refusal.empty())
			return context_->report("enqueue", -EINVAL, refusal.c_str());
		QStatus status = submit(run, buffers ? *buffers : exec.read(exec.buffers_),
					exec.read(exec.dimensions_));

		if (!status)
			exec.run_ = run;
		return status;
	}

	QStatus wait(ExecObj &exec, uint64_t timeoutUs)
	{
		std::lock_guard<std::mutex> guard(lock_);
		auto run = std::static_pointer_cast<Run>(exec.run_);

		if (!run)
			return context_->report("waitForCompletion", -EINVAL,
						"the ExecObj has not been enqueued");
		if (QStatus status = finish("waitForCompletion", run, timeoutUs))
			return status;
		if (!run->status)
			exec.write(exec.results_, run->results);
		return run->status;
	}

	shContext context_;
	std::optional<QID> device_;
	shQpc qpc_;
	/* Guards the rest, and each ExecObj's run. It is held during waits. */
	std::mutex lock_;
	shInferenceSet set_;
	bool deactivated_ = false;
	uint64_t serial_ = 0;
	std::list<std::shared_ptr<Run>> running_;
};

inline shExecObj ExecObj::Factory(const shContext &context, const shProgram &program)
{
	/* The program may free its buffers next, so no run may be left to write to them. */
	shExecObj exec(new ExecObj, [](ExecObj *self) {
		if (self->run_)
			self->waitForCompletion();
		delete self;
	});

	if (!program || program->context_ != context)
		throw std::runtime_error("ExecObj: needs a program of this context");
	exec->context_ = context;
	exec->program_ = program;
	exec->buffers_.resize(program->qpc_->getBufferMappings().size());
	exec->results_ = exec->buffers_;
	return exec;
}

inline QStatus ExecObj::waitForCompletion(uint32_t timeoutMs)
{
	if (!program_)
		return context_->report("waitForCompletion", -EOPNOTSUPP,
					"a handle's ExecObj is waited for through its set");
	return program_->wait(*this, uint64_t{ timeoutMs } * 1000);
}

class Queue;
using shQueue = std::shared_ptr<Queue>;

/* The ExecObjs of one program run in the order of enqueue(), through whichever queue. */
class Queue {
public:
	static shQueue Factory(const shContext &context, std::optional<QID> devId,
			       const QAicQueueProperties * = nullptr)
	{
		if (!context)
			throw std::runtime_error("Queue: needs a context");
		context->on(devId);
		return shQueue(new Queue(context));
	}

	/* Inputs are read now, and outputs are written by the time of waitForCompletion(). */
	QStatus enqueue(const shExecObj &execObj)
	{
		return enqueueWith(execObj, nullptr);
	}

private:
	friend struct detail::Python;

	explicit Queue(shContext context) : context_(std::move(context))
	{
	}

	QStatus enqueueWith(const shExecObj &exec, const detail::Buffers *buffers)
	{
		if (!exec || !exec->program_ || exec->context_ != context_)
			return context_->report("enqueue", -EINVAL,
						"not an ExecObj of a program in this context");
		return exec->program_->enqueue(*exec, buffers);
	}

	shContext context_;
};

} // namespace qaic::rt

#endif
