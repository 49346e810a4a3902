// SPDX-License-Identifier: MIT
/*
 * The CPU fallback during a capture. The operator becomes copies to pinned memory, a host node that
 * runs the CPU's kernel, and copies back.
 *
 * Its results must be allocated at capture, when no argument has a value. So the kernel is first
 * tried on made-up values. That checks the arguments, and gives the very shapes, strides and types
 * of an eager call, which a meta kernel does not always do.
 */
#include <cstring>
#include <shared_mutex>

#include <ATen/EmptyTensor.h>
#include <ATen/CPUGeneratorImpl.h>

#include "../card_waits.h"
#include "../fallback.h"
#include "graph.h"

namespace c10::vaccel {
namespace {

struct HostNode {
	std::string name;
	std::function<void()> work;
};

/* A node must not be inside PyTorch while the process destroys PyTorch's static objects. */
struct ExitGate {
	std::shared_mutex lock;
	bool is_closed = false;
};

auto *const exit_gate = new ExitGate;

void close_exit_gate()
{
	const std::unique_lock guard(exit_gate->lock);

	exit_gate->is_closed = true;
}

void run_host_node(void *data, int status)
{
	const HostNode &node = *static_cast<HostNode *>(data);
	const std::shared_lock guard(exit_gate->lock);
	const auto fail = [&](const char *why) {
		vaccel_callback_fail(str(node.name, " failed in a graph's replay: ", why).c_str());
	};

	if (status || exit_gate->is_closed)
		return;
	try {
		node.work();
	} catch (const Error &error) {
		fail(error.what_without_backtrace());
	} catch (const std::exception &error) {
		fail(error.what());
	}
}

/* PyTorch's tags are for all calls of an operator, so the rules of card_waits.cpp come first. */
bool always_needs_values(const OperatorHandle &op)
{
	return !wait_rule_of(op.operator_name()) && (op.hasTag(at::Tag::dynamic_output_shape) ||
						     op.hasTag(at::Tag::data_dependent_output));
}

/* Zero is a valid index and one a valid probability. A divisor needs the second try. */
CpuCall try_on_made_up_values(const OperatorHandle &op, const Stack &arguments)
{
	const auto attempt = [&](bool integers_are_one) {
		const auto fill = [&](const Tensor &mirror, const Tensor &) {
			const ScalarType type = mirror.scalar_type();

			std::memset(mirror.mutable_data_ptr(), 0, mirror.nbytes());
			if (integers_are_one || type == kFloat || type == kDouble ||
			    type == kHalf || type == kBFloat16 || isComplexType(type))
				mirror.fill_(1);
			/* Its counts must add up to the size that it was given. */
			else if (op.schema().name() == "aten::repeat_interleave" && mirror.numel())
				mirror.select(0, 0).fill_(arguments[1].toInt());
		};

		return CpuCall(op, arguments, fill,
			       [](const IValue &) { return at::detail::createCPUGenerator(); });
	};

	try {
		return attempt(false);
	} catch (const Error &) {
		return attempt(true);
	}
}

/* An operator as its host node keeps it. It holds no device memory, so that can be reused. */
class CapturedCall {
public:
	/* This captures the copies of what the operator reads. */
	CapturedCall(const OperatorHandle &op, const Stack &arguments) : name_(op.operator_name())
	{
		std::map<const TensorImpl *, Tensor> shapes;

		for (size_t i = 0; i < arguments.size(); i++) {
			const bool read = is_read(op.schema(), arguments, i);
			const auto detach = [&](const Tensor &tensor) {
				if (tensor.is_cpu())
					return by_value(tensor);

				Tensor &shape = shapes[tensor.unsafeGetTensorImpl()];

				if (!shape.defined())
					shape = shape_of(tensor);
				if (read)
					stage_input(shape, tensor);
				return shape;
			};

			arguments_.push_back(arguments[i].isGenerator() ?
						     IValue() :
						     map_tensors(arguments[i], detach));
		}
	}

	/* Where each replay leaves its next output, which is bound for @tensor. */
	const Tensor &stage_output(const Tensor &tensor)
	{
		return outputs_.emplace_back(pinned_like(tensor));
	}

	void run() const
	{
		/* The pinned tensors may have been made in that mode. */
		const InferenceMode no_autograd;
		NoWarnings warned_at_capture;
		Sequence *const numbers = sequence ? &sequence() : nullptr;
		const CpuCall call(
			Dispatcher::singleton().findSchemaOrThrow(name_.name.c_str(),
								  name_.overload_name.c_str()),
			arguments_,
			[&](const Tensor &mirror, const Tensor &shape) {
				mirror.copy_(inputs_.at(shape.unsafeGetTensorImpl()));
			},
			[&](const IValue &) { return numbers->start_drawing(); });
		size_t next = 0;

		call.deliver([&](const Tensor &, const Tensor &cpu) {
			TORCH_CHECK(
				next < outputs_.size() && outputs_[next].sizes() == cpu.sizes(),
				"the size of its result depends on its arguments' values, so it "
				"cannot be captured");
			return outputs_[next++].copy_(cpu);
		});
	}

	/* Set if the operator is a random one. */
	std::function<Sequence &()> sequence;

private:
	/* A card takes a CPU tensor's value at capture. */
	static Tensor by_value(const Tensor &tensor)
	{
		return tensor.unsafeGetTensorImpl()->is_wrapped_number() ? tensor :
									   tensor.detach().clone();
	}

	static Tensor shape_of(const Tensor &tensor)
	{
		return with_view_bits(at::detail::empty_strided_meta(tensor.sizes(),
								     dense_strides(tensor),
								     tensor.scalar_type()),
				      tensor);
	}

	/* The smallest of the stream's buffers that will do, and that this node does not use yet. */
	Storage take_buffer(size_t bytes)
	{
		const auto fit = free_buffers_.lower_bound(bytes);

		if (fit != free_buffers_.end())
			return free_buffers_.extract(fit).mapped();

		const Storage buffer({}, bytes, pinned_allocator());

		Graph::capturing().staging().emplace(bytes, buffer);
		return buffer;
	}

	/* Pinned memory that one queued copy can exchange with @tensor. */
	Tensor pinned_like(const Tensor &tensor)
	{
		Tensor pinned = at::detail::empty_cpu({ 0 }, tensor.scalar_type());

		pinned.set_(take_buffer(tensor.nbytes()), 0, tensor.sizes(),
			    tensor.is_non_overlapping_and_dense() ? tensor.strides() :
								    IntArrayRef());
		return with_view_bits(pinned, tensor);
	}

	void stage_input(const Tensor &shape, const Tensor &tensor)
	{
		Tensor &pinned = inputs_[shape.unsafeGetTensorImpl()];
		const InternalWaits internal(true);

		if (!pinned.defined())
			copy_tensor(pinned = pinned_like(tensor), tensor);
	}

	const OperatorName name_;
	/* With a meta tensor in the place of each of the device's. */
	Stack arguments_;
	/* The pinned copy of each of those that is read. */
	std::map<const TensorImpl *, Tensor> inputs_;
	std::vector<Tensor> outputs_;
	Graph::Buffers free_buffers_ = Graph::capturing().staging();
};

} // namespace

void add_host_node(std::string name, std::function<void()> work)
{
	[[maybe_unused]] static const int gate_will_close = std::atexit(close_exit_gate);
	const VaccelStream stream = getCurrentVaccelStream();
	auto node = std::make_unique<HostNode>(std::move(name), std::move(work));

	check(vaccel_capture_retain(
		stream, [](void *data) { delete static_cast<HostNode *>(data); }, node.get()));
	check(vaccel_stream_add_callback(stream, run_host_node, node.release(), 0));
}

void capture_random_step(const std::shared_ptr<RandomState> &state,
			 std::function<void(Sequence &)> step)
{
	const auto sequence = Graph::capturing().use_random_state(state);

	add_host_node("a generator", [sequence, step = std::move(step)] { step(sequence()); });
}

Stack capture_on_cpu(const OperatorHandle &op, const Stack &arguments)
{
	const FunctionSchema &schema = op.schema();
	const std::string name = toString(op.operator_name());

	if (always_needs_values(op))
		forbid_in_capture(name + ", which waits for its result's size or value,");

	const CpuCall trial = try_on_made_up_values(op, arguments);
	const auto call = std::make_shared<CapturedCall>(op, arguments);
	std::vector<std::pair<Tensor, Tensor>> uploads;
	const Stack results = trial.deliver([&](const Tensor &given, const Tensor &cpu) {
		const Tensor target = trial.target_for(given, cpu);

		uploads.emplace_back(target, call->stage_output(target));
		return target;
	});

	for (size_t i = 0; i < arguments.size(); i++)
		if (is_generator(schema.arguments()[i]))
			call->sequence =
				Graph::capturing().use_random_state(random_state_of(arguments[i]));
	if (!name.starts_with("aten::"))
		Graph::capturing().finish_each_replay();
	add_host_node(name, [call] { call->run(); });
	for (const auto &[target, pinned] : uploads)
		copy_tensor(target, pinned);
	return results;
}

} // namespace c10::vaccel
