// SPDX-License-Identifier: MIT
/* The collectives that combine the ranks' elements. */
#include "group.h"

namespace c10::vaccel::distributed {
namespace {

using c10d::OpType;
using c10d::ReduceOp;

bool is_bitwise(const ReduceOp &op)
{
	return op.op_ == ReduceOp::BAND || op.op_ == ReduceOp::BOR || op.op_ == ReduceOp::BXOR;
}

/* Gloo has these and the library has not, so gather all of @input, and combine part @part here. */
void reduce_bitwise(Staging &staging, const Tensor &output, const Tensor &input, int64_t part,
		    ReduceOp::RedOpType op, bool receives)
{
	TORCH_CHECK_TYPE(isIntegralType(input.scalar_type(), true),
			 "A bitwise reduction needs integers, but got ", input.scalar_type());

	const Span source = staging.read(input);
	const Tensor all = staging.temporary(staging.size, input);
	const Tensor rows = all.narrow(1, part * output.numel(), output.numel());

	check_collective(vaccel_all_gather(staging.comm, staging.stream, all.data_ptr(),
					   source.data, source.count, source.type));
	if (!receives)
		return;
	staging.afterwards([=] {
		const Tensor total = rows[0];

		for (int64_t row = 1; row < rows.size(0); row++)
			if (op == ReduceOp::BAND)
				total.bitwise_and_(rows[row]);
			else if (op == ReduceOp::BOR)
				total.bitwise_or_(rows[row]);
			else
				total.bitwise_xor_(rows[row]);
		move_elements(output, total);
	});
}

/* The library's arguments for reducing tensors such as @like by @wanted. */
struct Reduction {
	Reduction(Staging &staging, const ReduceOp &wanted, const Tensor &like)
	{
		const unsigned int type = collective_type(like.scalar_type());

		TORCH_CHECK_TYPE(type != VACCEL_TYPE_NONE, "vaccel cannot reduce tensors of ",
				 like.scalar_type());
		TORCH_CHECK_VALUE(!like.is_complex() || c10d::isComplexViewAsRealAllowed(wanted),
				  "Complex tensors can only be summed or averaged");
		if (wanted.op_ == ReduceOp::PREMUL_SUM)
			set_factor(staging, wanted, like, vaccel_type(type));
		else
			op = operation(wanted.op_);
	}

	const vaccel_tensor *factor() const
	{
		return factor_ ? &*factor_ : nullptr;
	}

	vaccel_comm_op op = VACCEL_COMM_SUM;

private:
	static vaccel_comm_op operation(ReduceOp::RedOpType wanted)
	{
		switch (wanted) {
		case ReduceOp::SUM:
			return VACCEL_COMM_SUM;
		case ReduceOp::AVG:
			return VACCEL_COMM_AVG;
		case ReduceOp::PRODUCT:
			return VACCEL_COMM_PROD;
		case ReduceOp::MIN:
			return VACCEL_COMM_MIN;
		case ReduceOp::MAX:
			return VACCEL_COMM_MAX;
		default:
			TORCH_CHECK_VALUE(false, "vaccel does not know ReduceOp ", int(wanted));
		}
	}

	void set_factor(Staging &staging, const ReduceOp &wanted, const Tensor &like,
			vaccel_type type)
	{
		const auto *given = dynamic_cast<const c10d::NCCLPreMulSumSupplement *>(
			wanted.supplement_.get());

		TORCH_CHECK_VALUE(given, "PREMUL_SUM needs a factor");
		if (!given->tensor_factor.defined()) {
			factor_ = vaccel_scalar_real(type, given->double_factor);
			return;
		}
		TORCH_CHECK_TYPE(given->tensor_factor.scalar_type() ==
					 toRealValueType(like.scalar_type()),
				 "The factor of PREMUL_SUM must have the type of the tensor");
		check(vaccel_tensor_init(&factor_.emplace(),
					 staging.read(given->tensor_factor).data, type, 0,
					 nullptr));
	}

	std::optional<vaccel_tensor> factor_;
};

/* @tensors, and the factor of @op if that is a tensor, since the collective reads it too. */
Tensors with_factor(Tensors tensors, const ReduceOp &op)
{
	const auto *given =
		dynamic_cast<const c10d::NCCLPreMulSumSupplement *>(op.supplement_.get());

	if (given && given->tensor_factor.defined())
		tensors.push_back(given->tensor_factor);
	return tensors;
}

void issue_all_reduce(Staging &staging, const Tensor &tensor, const ReduceOp &op)
{
	if (is_bitwise(op))
		return reduce_bitwise(staging, tensor, tensor, 0, op, true);

	const Reduction reduction(staging, op, tensor);
	const Span span = staging.update(tensor);

	check_collective(vaccel_all_reduce(staging.comm, staging.stream, span.data, span.data,
					   span.count, span.type, reduction.op,
					   reduction.factor()));
}

/* Only @root's @output is used. */
void issue_reduce(Staging &staging, const Tensor &output, const Tensor &input, const ReduceOp &op,
		  int root)
{
	const bool receives = root == staging.rank;

	if (is_bitwise(op))
		return reduce_bitwise(staging, receives ? output : input, input, 0, op, receives);

	const Reduction reduction(staging, op, input);
	const Span source = staging.read(input);

	check_collective(vaccel_reduce(
		staging.comm, staging.stream, receives ? staging.write(output).data : nullptr,
		source.data, source.count, source.type, reduction.op, reduction.factor(), root));
}

void issue_reduce_scatter(Staging &staging, const Tensor &output, const Span &source,
			  const ReduceOp &op)
{
	const Reduction reduction(staging, op, output);
	const Span span = staging.write(output);

	check_collective(vaccel_reduce_scatter(staging.comm, staging.stream, span.data, source.data,
					       span.count, span.type, reduction.op,
					       reduction.factor()));
}

} // namespace

Group::WorkPtr Group::allreduce(Tensors &tensors, const c10d::AllreduceOptions &options)
{
	const auto issue = [tensor = only(tensors), op = options.reduceOp](Staging &staging) {
		issue_all_reduce(staging, tensor, op);
	};

	return submit({ "all_reduce", OpType::ALLREDUCE, with_factor(tensors, options.reduceOp),
			tensors, issue },
		      options);
}

Group::WorkPtr Group::allreduce_coalesced(Tensors &tensors,
					  const c10d::AllreduceCoalescedOptions &options)
{
	const auto issue = [=, op = options.reduceOp](Staging &staging) {
		for (const Tensor &tensor : tensors)
			issue_all_reduce(staging, tensor, op);
	};

	return submit({ "all_reduce", OpType::ALLREDUCE_COALESCED,
			with_factor(tensors, options.reduceOp), tensors, issue },
		      options);
}

Group::WorkPtr Group::reduce(Tensors &tensors, const c10d::ReduceOptions &options)
{
	const auto issue = [=, tensor = only(tensors)](Staging &staging) {
		issue_reduce(staging, tensor, tensor, options.reduceOp, int(options.rootRank));
	};

	check_rank(options.rootRank);
	return submit({ "reduce", OpType::REDUCE, with_factor(tensors, options.reduceOp), tensors,
			issue },
		      options);
}

Group::WorkPtr Group::reduce_scatter(Tensors &outputs, TensorLists &inputs,
				     const c10d::ReduceScatterOptions &options)
{
	const Tensors &parts = for_each_rank(inputs);
	const Tensor &output = only(outputs);
	const bool at_once = are_even(parts, output, rank_) && !is_bitwise(options.reduceOp);
	const auto issue = [=, op = options.reduceOp](Staging &staging) {
		if (at_once)
			return issue_reduce_scatter(staging, output, staging.read_joined(parts),
						    op);
		for (int root = 0; root < staging.size; root++)
			issue_reduce(staging, output, parts[root], op, root);
	};

	return submit({ "reduce_scatter", OpType::REDUCE_SCATTER,
			with_factor(parts, options.reduceOp), outputs, issue },
		      options);
}

Group::WorkPtr Group::_reduce_scatter_base(Tensor &output, Tensor &input,
					   const c10d::ReduceScatterOptions &options)
{
	Tensors outputs = { output }, inputs = { input };

	return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

Group::WorkPtr Group::reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
						      const c10d::ReduceScatterOptions &options)
{
	const auto issue = [=, op = options.reduceOp](Staging &staging) {
		for (size_t i = 0; i < inputs.size(); i++)
			if (is_bitwise(op))
				reduce_bitwise(staging, outputs[i], inputs[i], staging.rank, op,
					       true);
			else
				issue_reduce_scatter(staging, outputs[i], staging.read(inputs[i]),
						     op);
	};

	check_wholes(inputs, size_, outputs);
	return submit({ "reduce_scatter", OpType::_REDUCE_SCATTER_BASE,
			with_factor(inputs, options.reduceOp), outputs, issue },
		      options);
}

} // namespace c10::vaccel::distributed
