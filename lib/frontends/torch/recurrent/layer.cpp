// SPDX-License-Identifier: MIT
/*
 * One direction of an LSTM or GRU layer, and its gradient, as operators of our own. The Python
 * module _recurrent puts them behind aten::lstm and aten::gru, and gives them to autograd.
 */
#include "../fallback.h"
#include "../operation.h"
#include "../usage.h"

namespace c10::vaccel {
namespace {

/* Both operators start with these tensors, of which a GRU has no cell, and then the direction. */
enum LayerArgument : size_t {
	INPUT,
	HIDDEN,
	CELL,
	INPUT_WEIGHTS,
	HIDDEN_WEIGHTS,
	INPUT_BIAS,
	HIDDEN_BIAS,
	LAYER_TENSORS,
	REVERSE = LAYER_TENSORS,
	/* The forward operator's last. */
	SAVE,
	/* The gradient's. */
	SAVED = SAVE,
	GRAD_OUTPUT,
	GRAD_HIDDEN,
	GRAD_CELL,
	WANTED,
};

using LayerTensors = std::array<Tensor, LAYER_TENSORS>;

Tensor tensor_or_none(const IValue &value)
{
	return value.isNone() ? Tensor() : value.toTensor();
}

LayerTensors tensors_of(const Stack &arguments)
{
	LayerTensors tensors;

	for (size_t i = 0; i < tensors.size(); i++)
		tensors[i] = tensor_or_none(arguments[i]);
	return tensors;
}

vaccel_recurrent layer_of(const LayerTensors &tensors, const Stack &arguments)
{
	return {
		.size = sizeof(vaccel_recurrent),
		.kind = arguments[CELL].isNone() ? VACCEL_RECURRENT_GRU : VACCEL_RECURRENT_LSTM,
		.flags = arguments[REVERSE].toBool() ? VACCEL_RECURRENT_F_REVERSE : 0,
		.hidden = view_of(tensors[HIDDEN]),
		.cell = view_of(tensors[CELL]),
		.input_weights = view_of(tensors[INPUT_WEIGHTS]),
		.hidden_weights = view_of(tensors[HIDDEN_WEIGHTS]),
		.input_bias = view_of(tensors[INPUT_BIAS]),
		.hidden_bias = view_of(tensors[HIDDEN_BIAS]),
	};
}

Tensor allocate_like(const Tensor &x)
{
	return x.defined() ? allocate(x.sizes(), x.scalar_type()) : x;
}

void run_layer(const Stack &arguments, Stack &results)
{
	const LayerTensors tensors = tensors_of(arguments);
	const vaccel_recurrent layer = layer_of(tensors, arguments);
	const Tensor &x = tensors[INPUT];
	const int64_t saved_size = vaccel_recurrent_saved_size(Operand(x), &layer);

	if (saved_size < 0)
		check(int(saved_size));

	const ScalarType type = x.scalar_type();
	const Tensor y = allocate({ x.size(0), x.size(1), tensors[HIDDEN].size(1) }, type);
	const Tensor hidden = allocate_like(tensors[HIDDEN]), cell = allocate_like(tensors[CELL]);
	const Tensor saved = arguments[SAVE].toBool() ?
				     allocate({ saved_size }, type == kDouble ? kDouble : kFloat) :
				     Tensor();

	build(vaccel_build_recurrent, y, hidden, cell, saved, x, &layer);
	torch::jit::push(results, y, hidden, cell, saved);
}

void run_gradient(const Stack &arguments, Stack &results)
{
	const auto wanted = arguments[WANTED].to<std::array<bool, LAYER_TENSORS>>();
	const LayerTensors tensors = tensors_of(arguments);
	LayerTensors gradients;

	for (size_t i = 0; i < tensors.size(); i++)
		if (wanted[i])
			gradients[i] = allocate_like(tensors[i]);

	const vaccel_recurrent layer = layer_of(tensors, arguments);
	vaccel_recurrent dlayer = layer_of(gradients, arguments);

	build(vaccel_build_recurrent_backward, gradients[INPUT], &dlayer,
	      tensor_or_none(arguments[GRAD_OUTPUT]), tensor_or_none(arguments[GRAD_HIDDEN]),
	      tensor_or_none(arguments[GRAD_CELL]), arguments[SAVED].toTensor(), tensors[INPUT],
	      &layer);
	results.insert(results.end(), gradients.begin(), gradients.end());
}

template <void (*compute)(const Stack &arguments, Stack &results)>
void run_counted(const OperatorHandle &op, Stack *stack)
{
	static Usage &usage = Usage::of(op.operator_name());
	const Running running(usage);
	const Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
	const VaccelGuard guard(common_device(op.schema(), arguments));

	if (has_marked_outputs)
		check_marked_outputs(op.schema(), arguments);
	try {
		compute(arguments, *stack);
	} catch (const Unsupported &) {
		TORCH_CHECK(false, usage.name, " cannot take these tensors");
	}
	usage.on_device.fetch_add(1, std::memory_order_relaxed);
}

} // namespace

#define LAYER_SCHEMA                                                                           \
	"Tensor x, Tensor hidden, Tensor? cell, Tensor input_weights, Tensor hidden_weights, " \
	"Tensor? input_bias, Tensor? hidden_bias, bool reverse"

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("recurrent(" LAYER_SCHEMA ", bool save) -> (Tensor, Tensor, Tensor, Tensor)");
	library.def("recurrent_backward(" LAYER_SCHEMA ", Tensor saved, Tensor? dy, "
		    "Tensor? dhidden, Tensor? dcell, bool[7] wanted) -> "
		    "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(vaccel, PrivateUse1, library)
{
	library.impl("recurrent",
		     torch::CppFunction::makeFromBoxedFunction<run_counted<run_layer>>());
	library.impl("recurrent_backward",
		     torch::CppFunction::makeFromBoxedFunction<run_counted<run_gradient>>());
}

} // namespace c10::vaccel
