// SPDX-License-Identifier: MIT
/* Sends and receives, the collectives that are made of them, and the barrier. */
#include "group.h"

namespace c10::vaccel::distributed {
namespace {

using c10d::OpType;

void issue_send(Staging &staging, const Tensor &tensor, int peer)
{
	const Span span = staging.read(tensor);

	check_collective(
		vaccel_send(staging.comm, staging.stream, span.data, span.count, span.type, peer));
}

void issue_receive(Staging &staging, const Tensor &tensor, int peer)
{
	const Span span = staging.write(tensor);

	check_collective(vaccel_receive(staging.comm, staging.stream, span.data, span.count,
					span.type, peer));
}

/*
 * Send each of @inputs to its rank, and receive each of @outputs from its rank. An undefined
 * tensor is left out. This rank's own part is copied, since it may already be in its place.
 */
void issue_transfers(Staging &staging, const Tensors &outputs, const Tensors &inputs)
{
	for (int peer = 0; peer < staging.size; peer++) {
		const Tensor &output = outputs[peer], &input = inputs[peer];

		if (peer != staging.rank && input.defined())
			issue_send(staging, input, peer);
		if (peer != staging.rank && output.defined())
			issue_receive(staging, output, peer);
		if (peer == staging.rank && input.defined() && !input.is_set_to(output))
			staging.afterwards([=] { move_elements(output, input); });
	}
}

/* A list for issue_transfers() with only @tensor, at @root. */
Tensors at_root(const Tensor &tensor, int64_t root, int ranks)
{
	Tensors tensors(ranks);

	tensors[root] = tensor;
	return tensors;
}

bool is_captured(const Tensor &tensor)
{
	return vaccel_capture_count() && getCurrentVaccelStream(tensor.get_device()).is_capturing();
}

} // namespace

Group::WorkPtr Group::alltoall(Tensors &outputs, Tensors &inputs,
			       const c10d::AllToAllOptions &options)
{
	const auto issue = [=](Staging &staging) { issue_transfers(staging, outputs, inputs); };

	for_each_rank({ outputs });
	for_each_rank({ inputs });
	check_parts(outputs[rank_], 1, inputs[rank_]);
	return submit({ "all_to_all", OpType::ALLTOALL, inputs, outputs, issue }, options);
}

Group::WorkPtr Group::gather(TensorLists &outputs, Tensors &inputs,
			     const c10d::GatherOptions &options)
{
	check_rank(options.rootRank);

	const bool is_root = options.rootRank == rank_;
	const Tensors parts = is_root ? for_each_rank(outputs) : Tensors();
	const auto issue = [received = is_root ? parts : Tensors(size_),
			    sent = at_root(only(inputs), options.rootRank, size_)](
				   Staging &staging) { issue_transfers(staging, received, sent); };

	for (const Tensor &part : parts)
		check_parts(part, 1, inputs[0]);
	return submit({ "gather", OpType::GATHER, inputs, parts, issue }, options);
}

Group::WorkPtr Group::gather_into_tensor(Tensor &output, Tensor &input,
					 const c10d::GatherOptions &options)
{
	Tensors inputs = { input };
	TensorLists outputs;

	if (options.rootRank == rank_) {
		check_parts(output, size_, input);
		TORCH_CHECK_VALUE(output.is_contiguous() || output.size(0) % size_ == 0,
				  "The output must be contiguous");
		outputs = {
			(output.is_contiguous() ? output.view(-1) : output).tensor_split(size_)
		};
	}
	return gather(outputs, inputs, options);
}

Group::WorkPtr Group::scatter(Tensors &outputs, TensorLists &inputs,
			      const c10d::ScatterOptions &options)
{
	check_rank(options.rootRank);

	const bool is_root = options.rootRank == rank_;
	const Tensors parts = is_root ? for_each_rank(inputs) : Tensors();
	const auto issue = [received = at_root(only(outputs), options.rootRank, size_),
			    sent = is_root ? parts : Tensors(size_)](Staging &staging) {
		issue_transfers(staging, received, sent);
	};

	for (const Tensor &part : parts)
		check_parts(part, 1, outputs[0]);
	return submit({ "scatter", OpType::SCATTER, parts, outputs, issue }, options);
}

/* The library pairs transfers by their order alone, so Gloo takes those with a tag. */
Group::WorkPtr Group::send(Tensors &tensors, int peer, int tag)
{
	const Tensor &tensor = only(tensors);

	check_rank(peer);
	if (named_gloo() || tag)
		return transfer_by_gloo(tensor, OpType::SEND, own_stream(tensor.get_device(), true),
					[&](Tensors &cpu) { return gloo_->send(cpu, peer, tag); });

	const std::lock_guard guard(lock_);
	const auto issue = [=](Staging &staging) { issue_send(staging, tensor, peer); };
	WorkPtr work = submit({ "send", OpType::SEND, tensors, {}, issue }, true,
			      c10d::kUnsetTimeout);

	if (transfer_counts_ && !is_captured(tensor))
		transfer_counts_->count_send(peer);
	return work;
}

Group::WorkPtr Group::recv(Tensors &tensors, int peer, int tag)
{
	const Tensor &tensor = only(tensors);

	check_rank(peer);
	if (named_gloo() || tag)
		return transfer_by_gloo(tensor, OpType::RECV, own_stream(tensor.get_device(), true),
					[&](Tensors &cpu) { return gloo_->recv(cpu, peer, tag); });

	const std::lock_guard guard(lock_);
	const auto issue = [=](Staging &staging) { issue_receive(staging, tensor, peer); };
	WorkPtr work = submit({ "recv", OpType::RECV, tensors, tensors, issue }, true,
			      c10d::kUnsetTimeout);

	if (transfer_counts_ && !is_captured(tensor))
		transfer_counts_->count_receive(peer);
	return work;
}

std::optional<Receive> Group::try_receive(const Tensor &tensor)
{
	const std::lock_guard guard(lock_);
	Tensors tensors = { tensor };

	check_collective(vaccel_comm_status(communicator_.load()->handle));
	if (const std::optional<int> source = transfer_counts_->find_sender())
		return Receive{ recv(tensors, *source, 0), *source };
	return std::nullopt;
}

Group::WorkPtr Group::recvAnysource(Tensors &tensors, int tag)
{
	const Tensor &tensor = only(tensors);

	if (named_gloo() || tag)
		return transfer_by_gloo(tensor, OpType::RECVANYSOURCE,
					own_stream(tensor.get_device(), true), [&](Tensors &cpu) {
						return gloo_->recvAnysource(cpu, tag);
					});

	const VaccelStream stream = getCurrentVaccelStream(tensor.get_device());
	const auto group = intrusive_ptr<Group>::reclaim_copy(this);

	check(vaccel_capture_forbid(stream, "a receive from any source"));
	connect(tensor.get_device(), 0);
	return receive_from_any(
		[=] {
			const VaccelStreamGuard on_stream(stream);

			return group->try_receive(tensor);
		},
		getBackendOptions()->timeout);
}

/* Its wait() blocks the host, and so covers the earlier work of the stream that was current. */
Group::WorkPtr Group::barrier(const c10d::BarrierOptions &options)
{
	if (named_gloo())
		return gloo_->barrier(options);

	const std::lock_guard guard(lock_);
	const auto issue = [](Staging &staging) {
		check_collective(vaccel_all_reduce(staging.comm, staging.stream, nullptr, nullptr,
						   0, VACCEL_TYPE_U8, VACCEL_COMM_SUM, nullptr));
	};

	if (!options.device_ids.empty())
		last_device_ = DeviceIndex(options.device_ids[0]);
	else if (const DeviceIndex current = current_device(); current)
		last_device_ = current;
	return submit({ "barrier", OpType::BARRIER, {}, {}, issue }, options);
}

} // namespace c10::vaccel::distributed
