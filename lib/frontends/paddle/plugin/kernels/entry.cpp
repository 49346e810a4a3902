// SPDX-License-Identifier: MIT
/*
 * A static program gives a kernel its arguments in a KernelContext. Eager mode calls a plain
 * function pointer instead, with the kernel's own signature, which we learn only at run time from
 * Paddle's registry. So every kernel gets a numbered stub that jumps to one function, and that
 * function reads the arguments by the calling convention and packs them into a KernelContext.
 */
#include <array>
#include <cstdarg>
#include <unordered_map>

#include "kernel.h"

/* A stub puts its number into the top 16 bits of the first argument, which is a pointer. */
#if defined(__x86_64__)
#define STUB "endbr64; movabs $(stub_number << 48), %rax; or %rax, %rdi; jmp vaccel_paddle_enter"
#elif defined(__aarch64__)
#define STUB "hint 34; movk x0, stub_number, lsl 48; b vaccel_paddle_enter"
#else
#error "vaccel's PaddlePaddle plug-in needs x86-64 or AArch64"
#endif

asm(R"(
	.pushsection .text
	.balign 32
vaccel_paddle_stubs:
	.set stub_number, 0
	.rept 16384
	)" STUB R"(
	.balign 32
	.set stub_number, stub_number + 1
	.endr
	.popsection
)");

extern "C" __attribute__((visibility("hidden"))) char vaccel_paddle_stubs[16384][32];

namespace vaccel_paddle {
namespace {

/*
 * Both architectures pass the first eight reals in registers of their own. Every other argument of
 * a kernel is one word, in a register or on the stack, and va_arg() yields those in order.
 */
class ArgumentReader {
public:
	static constexpr size_t real_registers = 8;

	ArgumentReader(const std::array<double, real_registers> &reals, va_list *words)
		: reals_(reals), words_(words)
	{
	}

	template <typename Value> Value next()
	{
		uint64_t bits;
		Value value;

		if (std::is_floating_point_v<Value> && reals_read_ < reals_.size())
			memcpy(&bits, &reals_[reals_read_++], sizeof(bits));
		else
			bits = va_arg(*words_, uint64_t);
		memcpy(&value, &bits, sizeof(value));
		return value;
	}

private:
	std::array<double, real_registers> reals_;
	size_t reals_read_ = 0;
	va_list *words_;
};

/* Moves one argument into a KernelContext. */
using Packer = void (*)(ArgumentReader &, phi::KernelContext &);

template <typename Kind> void pack_input(ArgumentReader &from, phi::KernelContext &to)
{
	to.EmplaceBackInput(from.next<const Kind *>());
}

template <typename Kind> void pack_optional(ArgumentReader &from, phi::KernelContext &to)
{
	to.EmplaceBackInput(from.next<const paddle::optional<Kind> *>()->get_ptr());
}

template <typename Kind> void pack_inputs(ArgumentReader &from, phi::KernelContext &to)
{
	const auto &list = *from.next<const std::vector<const Kind *> *>();

	to.EmplaceBackInputs({ list.begin(), list.end() });
}

void pack_optional_inputs(ArgumentReader &from, phi::KernelContext &to)
{
	const auto &list = *from.next<const paddle::optional<std::vector<const Tensor *>> *>();

	if (list && !list->empty())
		to.EmplaceBackInputs({ list->begin(), list->end() });
	else
		to.EmplaceBackInput(nullptr);
}

template <typename Kind> void pack_output(ArgumentReader &from, phi::KernelContext &to)
{
	to.EmplaceBackOutput(from.next<Kind *>());
}

/* A vector that is passed by value arrives as a pointer to the caller's copy. */
void pack_outputs(ArgumentReader &from, phi::KernelContext &to)
{
	const auto &list = *from.next<const std::vector<Tensor *> *>();

	to.EmplaceBackOutputs({ list.begin(), list.end() });
}

template <typename Value> void pack_value(ArgumentReader &from, phi::KernelContext &to)
{
	to.EmplaceBackAttr(from.next<Value>());
}

template <typename Value> void pack_reference(ArgumentReader &from, phi::KernelContext &to)
{
	to.EmplaceBackAttr(*from.next<const Value *>());
}

template <typename Kind> void add_packers(std::unordered_map<std::type_index, Packer> &packers)
{
	packers[typeid(Kind)] = pack_input<Kind>;
	packers[typeid(paddle::optional<Kind>)] = pack_optional<Kind>;
	packers[typeid(std::vector<const Kind *>)] = pack_inputs<Kind>;
	packers[typeid(Kind *)] = pack_output<Kind>;
}

/* NULL for strings, vocabularies and the executor's lists, which are never on a device. */
Packer packer_for(const phi::TensorArgDef &tensor)
{
	static std::unordered_map<std::type_index, Packer> packers;

	if (packers.empty()) {
		add_packers<Tensor>(packers);
		add_packers<phi::SelectedRows>(packers);
		add_packers<phi::SparseCooTensor>(packers);
		add_packers<phi::SparseCsrTensor>(packers);
		add_packers<phi::TensorArray>(packers);
		packers[typeid(std::vector<const phi::TensorBase *>)] =
			pack_inputs<phi::TensorBase>;
		packers[typeid(paddle::optional<std::vector<const Tensor *>>)] =
			pack_optional_inputs;
		packers[typeid(std::vector<Tensor *>)] = pack_outputs;
	}
	return packers[tensor.type_index];
}

/* NULL for a Place: such a kernel is told where to put its result. */
Packer packer_for(const phi::AttributeArgDef &attribute)
{
	using Type = phi::AttributeType;
	static std::unordered_map<Type, Packer> packers = {
		{ Type::BOOL, pack_value<bool> },
		{ Type::INT32, pack_value<int> },
		{ Type::INT64, pack_value<int64_t> },
		{ Type::FLOAT32, pack_value<float> },
		{ Type::FLOAT64, pack_value<double> },
		{ Type::DATA_TYPE, pack_value<DataType> },
		{ Type::DATA_LAYOUT, pack_value<phi::DataLayout> },
		{ Type::STRING, pack_reference<std::string> },
		{ Type::SCALAR, pack_reference<Scalar> },
		{ Type::INT_ARRAY, pack_reference<IntArray> },
		{ Type::BOOLS, pack_reference<std::vector<bool>> },
		{ Type::INT32S, pack_reference<std::vector<int>> },
		{ Type::INT64S, pack_reference<std::vector<int64_t>> },
		{ Type::FLOAT32S, pack_reference<std::vector<float>> },
		{ Type::FLOAT64S, pack_reference<std::vector<double>> },
		{ Type::STRINGS, pack_reference<std::vector<std::string>> },
		{ Type::SCALARS, pack_reference<std::vector<Scalar>> },
	};

	return packers[attribute.type_index];
}

/* A ninth real is on the stack, so va_arg() finds it only once the eight word registers are read. */
bool arrives_in_order(const std::vector<Packer> &packers)
{
	size_t words = 1, reals = 0;

	for (Packer packer : packers)
		if (packer != &pack_value<float> && packer != &pack_value<double>)
			words++;
		else if (++reals > ArgumentReader::real_registers && words < 8)
			return false;
	return true;
}

struct Entry {
	std::vector<Packer> packers;
	phi::KernelFn function;
};

/* By the number of the stub. Filled while the plug-in loads, and never destroyed. */
auto &entries = *new std::vector<Entry>;

} // namespace

extern "C" __attribute__((used)) void vaccel_paddle_enter(uintptr_t first, double r0, double r1,
							  double r2, double r3, double r4,
							  double r5, double r6, double r7, ...)
{
	const Entry &entry = entries[first >> 48];
	phi::KernelContext arguments(reinterpret_cast<phi::DeviceContext *>(first << 16 >> 16));
	va_list words;

	va_start(words, r7);
	ArgumentReader reader({ r0, r1, r2, r3, r4, r5, r6, r7 }, &words);

	for (Packer pack : entry.packers)
		pack(reader, arguments);
	va_end(words);
	entry.function(&arguments);
}

void *eager_entry(const phi::KernelArgsDef &parameters, phi::KernelFn function)
{
	std::vector<Packer> packers;

	for (const auto &input : parameters.input_defs())
		packers.push_back(packer_for(input));
	for (const auto &attribute : parameters.attribute_defs())
		packers.push_back(packer_for(attribute));
	for (const auto &output : parameters.output_defs())
		packers.push_back(packer_for(output));
	if (std::count(packers.begin(), packers.end(), nullptr) || !arrives_in_order(packers))
		return nullptr;
	PADDLE_ENFORCE_LT(entries.size(), std::size(vaccel_paddle_stubs),
			  common::errors::OutOfRange("vaccel has too few stubs for the kernels."));
	entries.push_back({ std::move(packers), std::move(function) });
	return vaccel_paddle_stubs[entries.size() - 1];
}

} // namespace vaccel_paddle
