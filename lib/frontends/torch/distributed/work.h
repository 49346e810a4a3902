/* SPDX-License-Identifier: MIT */
#pragma once

#include <c10/core/Event.h>

#include "communicator.h"

namespace c10::vaccel::distributed {

/* A stream of a group's own. One from the pool would in time be the program's too. */
class OwnStream {
public:
	OwnStream(DeviceIndex device, int priority);
	OwnStream(const OwnStream &) = delete;
	~OwnStream();

	const VaccelStream stream;
};

/* Make later work on @waiter wait for what is now queued on @source. */
void wait_for_stream(VaccelStream waiter, VaccelStream source);

/*
 * The end of a collective on its stream.
 *
 * The allocator knows only the stream that allocated a tensor. So, as with NCCL, the work keeps
 * the tensors alive until wait() has ordered the current stream after the collective.
 */
class StreamWork : public c10d::Work {
public:
	/* @title is for the profiler. */
	StreamWork(c10d::OpType type, uint64_t sequence, const char *title = nullptr,
		   const std::optional<Tensors> &inputs = std::nullopt);
	~StreamWork() override;

	void keep(const Tensors &inputs, const Tensors &outputs);

	/*
	 * The collective is now the last work on @stream. @owner keeps that stream alive, and is
	 * null for one of the program's. @communicator is null if Gloo does the work.
	 */
	void queued(VaccelStream stream, std::shared_ptr<OwnStream> owner,
		    std::shared_ptr<Communicator> communicator);

	bool wait(Timeout timeout) override;
	void synchronize() override;
	void blockCurrentStream() override;
	bool isCompleted() override;
	bool isSuccess() const override;
	std::exception_ptr exception() const override;
	Tensors result() override;
	intrusive_ptr<ivalue::Future> getFuture() override;
	uint64_t getSequencenumber() const override;

private:
	void wait_on_host(Timeout timeout) const;
	void check_communicator() const;
	vaccel_event_t end() const;

	const uint64_t sequence_;
	Tensors outputs_;
	/* The tensors that nothing has waited for yet. Work::mutex_ guards them, and the future. */
	Tensors unwaited_;
	intrusive_ptr<ivalue::Future> future_;

	std::optional<VaccelStream> stream_;
	std::shared_ptr<OwnStream> owner_;
	/* Works that the program keeps must not keep a destroyed group's communicator. */
	std::weak_ptr<Communicator> communicator_;
	Event end_{ device_type() };
};

} // namespace c10::vaccel::distributed
