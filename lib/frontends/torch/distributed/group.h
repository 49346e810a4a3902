/* SPDX-License-Identifier: MIT */
/*
 * PyTorch's process groups on <vaccel/collective.h>, with the stream rules of its NCCL back end.
 *
 * Every group that has Gloo gets a Group as the back end of our tensors (attach.cpp). That turns
 * each of PyTorch's collectives into calls of the library (reductions.cpp, collectives.cpp and
 * transfers.cpp, through staging.cpp), and queues them on the right stream (group.cpp). The caller
 * gets a StreamWork (work.cpp). The ranks find each other through the group's store, and across
 * machines Gloo carries their bytes (communicator.cpp).
 *
 * A group that the program asked for as "nccl" or "vaccel" connects when it is made. One that it
 * asked for as "gloo" may never see a device, so it connects at its first collective on one, and
 * leaves sends, receives and barriers to Gloo (gloo_transfer.cpp). With VACCEL_TORCH_GLOO=1 it
 * leaves its collectives to Gloo too.
 */
#pragma once

#include <map>
#include <mutex>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "../usage.h"
#include "any_source.h"
#include "communicator.h"
#include "staging.h"
#include "work.h"

namespace c10::vaccel::distributed {

/* One of PyTorch's collectives, ready to be queued. */
struct Call {
	/* For reports, traces and profiles, as in "all_reduce". */
	const char *name;
	c10d::OpType type;
	Tensors inputs;
	Tensors outputs;
	std::function<void(Staging &)> issue;
};

class Group final : public c10d::Backend {
public:
	using WorkPtr = intrusive_ptr<c10d::Work>;
	using TensorLists = std::vector<Tensors>;

	/* @name is the back end that the program asked for. */
	Group(std::string name, int rank, int size) : Backend(rank, size), name_(std::move(name))
	{
	}

	/* attach.cpp calls this before any other use. */
	void bind(const c10d::ProcessGroup &owner, intrusive_ptr<Backend> gloo);

	bool is_bound() const
	{
		return bool(gloo_);
	}

	/* Wait for the other ranks to do the same. The group's own streams get @priority. */
	void connect(DeviceIndex device, int priority);

	/* group.cpp */
	const std::string getBackendName() const override;
	intrusive_ptr<Options> getBackendOptions() override;
	void setTimeout(Timeout timeout) override;
	void setSequenceNumberForGroup() override;
	uint64_t getSequenceNumberForGroup() override;
	bool supportsSplitting() const override;
	intrusive_ptr<Backend> split(const intrusive_ptr<c10d::Store> &store,
				     const std::vector<int> &ranks,
				     const intrusive_ptr<Options> &options) override;
	bool supportsCoalescing() const override;
	void startCoalescing() override;
	WorkPtr endCoalescing() override;
	c10d::ErrorType getError() override;
	void abort() override;
	void shutdown() override;

	/* reductions.cpp */
	WorkPtr allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override;
	WorkPtr allreduce_coalesced(Tensors &tensors,
				    const c10d::AllreduceCoalescedOptions &options) override;
	WorkPtr reduce(Tensors &tensors, const c10d::ReduceOptions &options) override;
	WorkPtr reduce_scatter(Tensors &outputs, TensorLists &inputs,
			       const c10d::ReduceScatterOptions &options) override;
	WorkPtr _reduce_scatter_base(Tensor &output, Tensor &input,
				     const c10d::ReduceScatterOptions &options) override;
	WorkPtr reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
						const c10d::ReduceScatterOptions &options) override;

	/* collectives.cpp */
	WorkPtr broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override;
	WorkPtr allgather(TensorLists &outputs, Tensors &inputs,
			  const c10d::AllgatherOptions &options) override;
	WorkPtr allgather_coalesced(TensorLists &outputs, Tensors &inputs,
				    const c10d::AllgatherOptions &options) override;
	WorkPtr _allgather_base(Tensor &output, Tensor &input,
				const c10d::AllgatherOptions &options) override;
	WorkPtr allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
						const c10d::AllgatherOptions &options) override;
	WorkPtr alltoall_base(Tensor &output, Tensor &input, std::vector<int64_t> &output_rows,
			      std::vector<int64_t> &input_rows,
			      const c10d::AllToAllOptions &options) override;

	/* transfers.cpp */
	WorkPtr alltoall(Tensors &outputs, Tensors &inputs,
			 const c10d::AllToAllOptions &options) override;
	WorkPtr gather(TensorLists &outputs, Tensors &inputs,
		       const c10d::GatherOptions &options) override;
	/* This overrides where PyTorch has it. 2.13 does not. */
	WorkPtr gather_into_tensor(Tensor &output, Tensor &input,
				   const c10d::GatherOptions &options);
	WorkPtr scatter(Tensors &outputs, TensorLists &inputs,
			const c10d::ScatterOptions &options) override;
	WorkPtr send(Tensors &tensors, int peer, int tag) override;
	WorkPtr recv(Tensors &tensors, int peer, int tag) override;
	WorkPtr recvAnysource(Tensors &tensors, int tag) override;
	WorkPtr barrier(const c10d::BarrierOptions &options) override;

	/* gloo_transfer.cpp: if the c10d operator @op is for Gloo to do, start it and return true. */
	bool leave_to_gloo(const OperatorHandle &op, Stack *stack);

private:
	/* Calls that wait for endCoalescing(), and the one work that stands for them all. */
	struct Batch {
		std::vector<Call> calls;
		intrusive_ptr<StreamWork> work;
	};

	/* Queue @call, or add it to the batch. */
	WorkPtr submit(Call call, bool asynchronous, Timeout timeout);

	template <typename CallOptions> WorkPtr submit(Call call, const CallOptions &options)
	{
		return submit(std::move(call), options.asyncOp, options.timeout);
	}

	void queue(ArrayRef<Call> calls, StreamWork &work, bool asynchronous, Timeout timeout);

	/* The stream of asynchronous collectives on @device; and that of Gloo's transfers. */
	std::shared_ptr<OwnStream> own_stream(DeviceIndex device, bool for_gloo = false);

	bool named_gloo() const
	{
		return name_ == "gloo";
	}

	/* Queue a receive into @tensor, if some rank has an untagged send that is not matched. */
	std::optional<Receive> try_receive(const Tensor &tensor);

	void check_rank(int64_t rank) const;
	/* The one list of @lists, which must have a tensor for each rank. */
	const Tensors &for_each_rank(const TensorLists &lists) const;

	const std::string name_;
	/* It also keeps the group's timeout, since PyTorch sets that there. */
	intrusive_ptr<Backend> gloo_;
	intrusive_ptr<c10d::Store> store_;
	/* Set once. abort() and getError() read it without the lock, which a blocked call holds. */
	std::atomic<std::shared_ptr<Communicator>> communicator_;

	/* Guards the rest, and keeps one thread's calls together. */
	std::recursive_mutex lock_;
	std::map<std::pair<DeviceIndex, bool>, std::shared_ptr<OwnStream>> streams_;
	int priority_ = 0;
	/* Where the last collective's tensors were. */
	DeviceIndex last_device_ = -1;
	std::optional<Batch> batch_;
	/* Made as the group connects. */
	std::optional<TransferCounts> transfer_counts_;
	uint64_t sequence_ = 0;
};

/* What reports and traces call a collective. checker.cpp knows the mark of an asynchronous one. */
const Usage &usage_of(const char *name, bool asynchronous);

/* The one tensor of @tensors. */
const Tensor &only(const Tensors &tensors);

/* gloo_transfer.cpp: a send or receive of Gloo's, on a CPU copy of @tensor that @start is given. */
intrusive_ptr<c10d::Work>
transfer_by_gloo(const Tensor &tensor, c10d::OpType type, std::shared_ptr<OwnStream> stream,
		 const std::function<intrusive_ptr<c10d::Work>(Tensors &)> &start);

} // namespace c10::vaccel::distributed
