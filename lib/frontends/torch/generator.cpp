// SPDX-License-Identifier: MIT
/*
 * Random numbers are drawn on the CPU, by its Mersenne Twister, so a seed gives the numbers
 * that it gives there.
 *
 * CUDA's random state is a seed and an offset, and a Twister's is neither. So the offsets that
 * we give out hold the count of words drawn since seeding, with check bits below it. Setting one
 * winds the Twister to that word. Any other offset comes from a card or from the program's own
 * arithmetic. It means what it means to Philox: each operator draws from a sequence of its own,
 * chosen by seed and offset, and then the offset grows.
 */
#include <cstring>
#include <deque>
#include <random>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include "backend.h"

namespace c10::vaccel {
namespace {

constexpr int kCheckBits = 24;
constexpr uint64_t kOffsetStep = 4;

uint64_t offset_after(uint64_t words)
{
	return words << kCheckBits |
	       (words * 0x9e3779b97f4a7c15 >> (64 - kCheckBits) & -kOffsetStep);
}

/* A Twister, and how many words it has drawn since it was seeded. */
struct Position {
	at::mt19937 engine;
	uint64_t words = 0;

	void advance(uint64_t count)
	{
		for (words += count; count; count--)
			engine();
	}

	/* @later is the same Twister, after more draws. It renews its state every N words. */
	void catch_up(const at::mt19937 &later)
	{
		const at::mt19937_data_pod goal = later.data();

		advance((engine.data().left_ - goal.left_ + at::MERSENNE_STATE_N) %
			at::MERSENNE_STATE_N);
		while (engine.data().state_ != goal.state_)
			advance(at::MERSENNE_STATE_N);
	}
};

/* The positions that were read last, so that going back to one does not start from the seed. */
class RecentPositions {
public:
	void add(const Position &position)
	{
		const std::lock_guard guard(lock_);

		if (positions_.size() == 1024)
			positions_.pop_front();
		positions_.push_back(position);
	}

	Position find(uint64_t seed, uint64_t words)
	{
		const std::lock_guard guard(lock_);
		Position best{ at::mt19937(seed) };

		for (const Position &each : positions_)
			if (each.engine.seed() == seed && each.words <= words &&
			    each.words > best.words)
				best = each;
		best.advance(words - best.words);
		return best;
	}

private:
	std::mutex lock_;
	std::deque<Position> positions_;
};

auto *const recent_positions = new RecentPositions;

at::mt19937 engine_for(uint64_t seed, uint64_t offset)
{
	at::mt19937 engine(seed);
	at::mt19937_data_pod data = engine.data();

	std::seed_seq{ seed, seed >> 32, offset, offset >> 32 }.generate(data.state_.begin(),
									 data.state_.end());
	engine.set_data(data);
	return engine;
}

class DeviceGenerator final : public GeneratorImpl {
public:
	DeviceGenerator(DeviceIndex device, at::Generator source)
		: GeneratorImpl({ device_type(), device }, DispatchKeySet(tensor_key())),
		  cpu_(std::move(source)), counted_(Position{ twister().engine() })
	{
	}

	/* The generator for one operator to draw from. */
	const at::Generator &start_drawing()
	{
		const std::lock_guard guard(twister().mutex_);

		if (foreign_offset_) {
			twister().set_engine(engine_for(current_seed(), foreign_offset_));
			foreign_offset_ += kOffsetStep;
		}
		/* Normal deviates are made in pairs, and an offset cannot hold the spare one. */
		if (has_short_state())
			drop_spare_deviates();
		return cpu_;
	}

	void set_current_seed(uint64_t seed) override
	{
		move_to(seed, 0);
	}

	uint64_t current_seed() const override
	{
		return cpu_.current_seed();
	}

	uint64_t seed() override
	{
		move_to(c10::detail::getNonDeterministicRandom(), 0);
		return current_seed();
	}

	void set_offset(uint64_t offset) override
	{
		move_to(current_seed(), offset);
	}

	uint64_t get_offset() const override
	{
		const std::lock_guard guard(twister().mutex_);

		if (!counted_)
			return foreign_offset_;
		counted_->catch_up(twister().engine());
		recent_positions->add(*counted_);
		return offset_after(counted_->words);
	}

	/* Either mode takes both forms. CUDA's may lack the offset. */
	void set_state(const TensorImpl &state) override
	{
		uint64_t fields[2] = {};

		at::detail::check_rng_state(state);
		if (state.numel() == sizeof(fields) || state.numel() == sizeof(fields[0])) {
			std::memcpy(fields, state.data(), state.numel());
			return move_to(fields[0], fields[1]);
		}

		const std::lock_guard guard(twister().mutex_);

		twister().set_state(state);
		counted_.reset();
		foreign_offset_ = 0;
	}

	intrusive_ptr<TensorImpl> get_state() const override
	{
		if (!has_short_state())
			return twister().get_state();

		const uint64_t fields[] = { current_seed(), get_offset() };
		const at::TensorBase state = at::detail::empty_cpu(sizeof(fields), kByte);

		std::memcpy(state.mutable_data_ptr(), fields, sizeof(fields));
		return state.getIntrusivePtr();
	}

private:
	GeneratorImpl *clone_impl() const override
	{
		auto *copy = new DeviceGenerator(device_.index(), cpu_.clone());

		copy->counted_ = counted_;
		copy->foreign_offset_ = foreign_offset_;
		return copy;
	}

	at::CPUGeneratorImpl &twister() const
	{
		return *cpu_.get<at::CPUGeneratorImpl>();
	}

	/* A Twister that was set whole has no known offset, so its state stays whole. */
	bool has_short_state() const
	{
		return device_.is_cuda() && (counted_ || foreign_offset_);
	}

	void drop_spare_deviates()
	{
		twister().set_next_float_normal_sample(std::nullopt);
		twister().set_next_double_normal_sample(std::nullopt);
	}

	void move_to(uint64_t seed, uint64_t offset)
	{
		const std::lock_guard guard(twister().mutex_);
		const bool is_ours = offset == offset_after(offset >> kCheckBits);

		TORCH_CHECK(offset % kOffsetStep == 0, "offset must be a multiple of 4");
		foreign_offset_ = is_ours ? 0 : offset;
		counted_.reset();
		if (is_ours)
			counted_ = recent_positions->find(seed, offset >> kCheckBits);
		twister().set_engine(is_ours ? counted_->engine : at::mt19937(seed));
		drop_spare_deviates();
	}

	at::Generator cpu_;
	/* Where the Twister was when the offset was last read. Draws are counted only then. */
	mutable std::optional<Position> counted_;
	/* The offset, if it is not one of ours; else 0. */
	uint64_t foreign_offset_ = 0;
};

} // namespace

at::Generator new_generator(DeviceIndex device)
{
	return at::make_generator<DeviceGenerator>(resolve_device(device),
						   at::detail::createCPUGenerator());
}

const at::Generator &default_generator(DeviceIndex device)
{
	static const auto *const generators = [] {
		auto *all = new at::Generator[VACCEL_MAX_DEVICES];

		for (DeviceIndex index = 0; index < VACCEL_MAX_DEVICES; index++) {
			all[index] = new_generator(index);
			all[index].seed();
		}
		return all;
	}();

	device = resolve_device(device);
	TORCH_CHECK(device >= 0 && device < VACCEL_MAX_DEVICES, "There is no vaccel:", +device);
	return generators[device];
}

const at::Generator &cpu_generator_of(const at::Generator &generator)
{
	TORCH_CHECK(generator.device().type() == device_type(), "Expected a '", device_type(),
		    "' device type for generator but found '", generator.device().type(), "'");
	return generator.get<DeviceGenerator>()->start_drawing();
}

} // namespace c10::vaccel
