// SPDX-License-Identifier: MIT
/*
 * Which arguments an operator reads and writes, where its schema does not say. The fallback
 * moves only those, so that the checker sees no access that a card would not make.
 */
#include "fallback.h"

namespace c10::vaccel {
namespace {

bool one_of(std::string_view name, std::initializer_list<std::string_view> names)
{
	return std::ranges::find(names, name) != names.end();
}

bool contains(std::string_view text, std::string_view part)
{
	return text.find(part) != text.npos;
}

/* None if the operator has no argument called @name. */
IValue named(const FunctionSchema &schema, ArrayRef<IValue> arguments, const char *name)
{
	const std::optional<int> index = schema.argumentIndexWithName(name);

	return index ? arguments[*index] : IValue();
}

/* Whether "self" gives only a shape, or is only filled. @name is without "aten::". */
bool ignores_self(std::string_view name)
{
	if (name.ends_with("_backward"))
		return contains(name, "_pool") || contains(name, "_pad") ||
		       name.starts_with("nll_loss");
	return name.ends_with("_like") || name.starts_with("new_") ||
	       name.starts_with("_philox_") ||
	       one_of(name,
		      { "bernoulli_", "cauchy_", "copy_", "exponential_", "fill_", "geometric_",
			"log_normal_", "normal_", "random_", "uniform_", "zero_" });
}

} // namespace

/* The schemas of batch norm do not admit that training changes the statistics. */
bool is_written(const FunctionSchema &schema, ArrayRef<IValue> arguments, size_t index)
{
	const Argument &argument = schema.arguments()[index];

	if (declared_written(argument))
		return true;
	if (!one_of(argument.name(), { "running_mean", "running_var" }))
		return false;
	if (const IValue training = named(schema, arguments, "training"); training.isBool())
		return training.toBool();
	return schema.name() == "aten::batch_norm_update_stats";
}

bool is_read(const FunctionSchema &schema, ArrayRef<IValue> arguments, size_t index)
{
	constexpr std::string_view prefix = "aten::";
	const Argument &argument = schema.arguments()[index];
	const std::string &role = argument.name();

	if (argument.is_out())
		return false;
	if (!schema.name().starts_with(prefix))
		return true;

	const std::string_view name = std::string_view(schema.name()).substr(prefix.size());

	if (role == "self" && contains(name, "add")) {
		const IValue beta = named(schema, arguments, "beta");

		return !beta.isScalar() || !beta.toScalar().equal(0);
	}
	if (role == "self")
		return !ignores_self(name);
	/* The gradients of the input and of the weight each need only the other's values. */
	if (name == "convolution_backward" && one_of(role, { "input", "weight" }))
		return named(schema, arguments, "output_mask").toBoolList().get(role == "input");
	if (name == "native_layer_norm_backward")
		return role != "bias";
	return !declared_written(argument) ||
	       !one_of(name, { "_cummax_helper", "_cummin_helper", "rrelu_with_noise",
			       "rrelu_with_noise_" });
}

} // namespace c10::vaccel
