// SPDX-License-Identifier: MIT
/* The collectives that only move data. As with NCCL, only the number of elements counts. */
#include "group.h"

namespace c10::vaccel::distributed {
namespace {

using c10d::OpType;

void issue_all_gather(Staging &staging, const Span &whole, const Tensor &input)
{
	const Span source = staging.read(input);

	check_collective(vaccel_all_gather(staging.comm, staging.stream, whole.data, source.data,
					   source.count, source.type));
}

/* Only @root's @input is used. */
void issue_broadcast(Staging &staging, const Span &output, const Tensor &input, int root)
{
	check_collective(vaccel_broadcast(staging.comm, staging.stream, output.data,
					  root == staging.rank ? staging.read(input).data : nullptr,
					  output.count, output.type, root));
}

void issue_all_gather_list(Staging &staging, const Tensors &parts, const Tensor &input)
{
	if (are_even(parts, input, staging.rank))
		return issue_all_gather(staging, staging.write_joined(parts), input);
	for (int root = 0; root < staging.size; root++)
		issue_broadcast(staging, staging.write(parts[root]), input, root);
}

/* The library's count of elements for each rank, which has that many @rows of @tensor. */
std::vector<size_t> counts_of(const std::vector<int64_t> &rows, const Tensor &tensor,
			      const Span &span, int ranks)
{
	const size_t row = span.count ? span.count / tensor.size(0) : 0;
	std::vector<size_t> counts(ranks, span.count / ranks);

	for (size_t rank = 0; rank < rows.size(); rank++) {
		TORCH_CHECK_VALUE(rows[rank] >= 0, "A split size is negative");
		counts[rank] = rows[rank] * row;
	}
	return counts;
}

} // namespace

Group::WorkPtr Group::broadcast(Tensors &tensors, const c10d::BroadcastOptions &options)
{
	const auto issue = [tensor = only(tensors),
			    root = int(options.rootRank)](Staging &staging) {
		const Span span = root == staging.rank ? staging.read(tensor) :
							 staging.write(tensor);

		check_collective(vaccel_broadcast(staging.comm, staging.stream, span.data,
						  span.data, span.count, span.type, root));
	};

	check_rank(options.rootRank);
	return submit({ "broadcast", OpType::BROADCAST, tensors, tensors, issue }, options);
}

Group::WorkPtr Group::allgather(TensorLists &outputs, Tensors &inputs,
				const c10d::AllgatherOptions &options)
{
	const Tensors &parts = for_each_rank(outputs);
	const auto issue = [=, input = only(inputs)](Staging &staging) {
		issue_all_gather_list(staging, parts, input);
	};

	return submit({ "all_gather", OpType::ALLGATHER, inputs, parts, issue }, options);
}

/* @outputs has a list for each rank, with a tensor for each of @inputs. */
Group::WorkPtr Group::allgather_coalesced(TensorLists &outputs, Tensors &inputs,
					  const c10d::AllgatherOptions &options)
{
	TensorLists by_input(inputs.size());
	Tensors all;

	TORCH_CHECK_VALUE(std::ssize(outputs) == size_,
			  "The collective needs a list for each rank");
	for (const Tensors &of_rank : outputs) {
		TORCH_CHECK_VALUE(of_rank.size() == inputs.size(),
				  "The collective needs as many outputs as inputs");
		for (size_t i = 0; i < inputs.size(); i++)
			by_input[i].push_back(all.emplace_back(of_rank[i]));
	}

	const auto issue = [=](Staging &staging) {
		for (size_t i = 0; i < inputs.size(); i++)
			issue_all_gather_list(staging, by_input[i], inputs[i]);
	};

	return submit({ "all_gather", OpType::ALLGATHER_COALESCED, inputs, all, issue }, options);
}

Group::WorkPtr Group::_allgather_base(Tensor &output, Tensor &input,
				      const c10d::AllgatherOptions &options)
{
	Tensors outputs = { output }, inputs = { input };

	return allgather_into_tensor_coalesced(outputs, inputs, options);
}

Group::WorkPtr Group::allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
						      const c10d::AllgatherOptions &options)
{
	const auto issue = [=](Staging &staging) {
		for (size_t i = 0; i < inputs.size(); i++)
			issue_all_gather(staging, staging.write(outputs[i]), inputs[i]);
	};

	check_wholes(outputs, size_, inputs);
	return submit({ "all_gather", OpType::_ALLGATHER_BASE, inputs, outputs, issue }, options);
}

Group::WorkPtr Group::alltoall_base(Tensor &output, Tensor &input,
				    std::vector<int64_t> &output_rows,
				    std::vector<int64_t> &input_rows,
				    const c10d::AllToAllOptions &options)
{
	const auto issue = [=](Staging &staging) {
		const Span source = staging.read(input), target = staging.write(output);

		check_collective(vaccel_all_to_all_v(
			staging.comm, staging.stream, target.data,
			counts_of(output_rows, output, target, staging.size).data(), nullptr,
			source.data, counts_of(input_rows, input, source, staging.size).data(),
			nullptr, source.type));
	};

	TORCH_CHECK_TYPE(output.dtype() == input.dtype(),
			 "The tensors of a collective must have the same type");
	c10d::checkSplitSizes(output_rows, output, size_);
	c10d::checkSplitSizes(input_rows, input, size_);
	return submit({ "all_to_all", OpType::ALLTOALL_BASE, { input }, { output }, issue },
		      options);
}

} // namespace c10::vaccel::distributed
