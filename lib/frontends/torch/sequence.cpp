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

#include <ATen/EmptyTensor.h>

#include "generator.h"

namespace c10::vaccel {
namespace {

constexpr int kCheckBits = 24;
constexpr uint64_t kOffsetStep = 4;

uint64_t offset_after(uint64_t words)
{
	return words << kCheckBits |
	       (words * 0x9e3779b97f4a7c15 >> (64 - kCheckBits) & -kOffsetStep);
}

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

void drop_spare_deviates(at::CPUGeneratorImpl &twister)
{
	twister.set_next_float_normal_sample(std::nullopt);
	twister.set_next_double_normal_sample(std::nullopt);
}

} // namespace

void Position::advance(uint64_t count)
{
	for (words += count; count; count--)
		engine();
}

/* A Twister renews its state every N words. */
void Position::catch_up(const at::mt19937 &later)
{
	const at::mt19937_data_pod goal = later.data();

	advance((engine.data().left_ - goal.left_ + at::MERSENNE_STATE_N) % at::MERSENNE_STATE_N);
	while (engine.data().state_ != goal.state_)
		advance(at::MERSENNE_STATE_N);
}

intrusive_ptr<TensorImpl> short_state(uint64_t seed, uint64_t offset)
{
	const uint64_t fields[] = { seed, offset };
	const at::TensorBase state = at::detail::empty_cpu(sizeof(fields), kByte);

	std::memcpy(state.mutable_data_ptr(), fields, sizeof(fields));
	return state.getIntrusivePtr();
}

std::optional<std::pair<uint64_t, uint64_t>> read_short_state(const TensorImpl &state)
{
	uint64_t fields[2] = {};

	at::detail::check_rng_state(state);
	if (state.numel() != sizeof(fields) && state.numel() != sizeof(fields[0]))
		return std::nullopt;
	std::memcpy(fields, state.data(), state.numel());
	return std::pair(fields[0], fields[1]);
}

Sequence::Sequence(uint64_t seed, uint64_t offset)
{
	move_to(seed, offset);
}

Sequence::Sequence(const TensorImpl &state)
{
	if (const auto fields = read_short_state(state))
		move_to(fields->first, fields->second);
	else
		twister().set_state(state);
}

Sequence::Sequence(const Sequence &other)
{
	*this = other;
}

/* The Twister stays the same object, since seed() may be reading it. */
Sequence &Sequence::operator=(const Sequence &other)
{
	if (this == &other)
		return *this;

	const std::scoped_lock guard(twister().mutex_, other.twister().mutex_);

	twister().set_engine(other.twister().engine());
	twister().set_next_float_normal_sample(other.twister().next_float_normal_sample());
	twister().set_next_double_normal_sample(other.twister().next_double_normal_sample());
	counted_ = other.counted_;
	foreign_offset_ = other.foreign_offset_;
	return *this;
}

const at::Generator &Sequence::start_drawing()
{
	const std::lock_guard guard(twister().mutex_);

	if (foreign_offset_) {
		twister().set_engine(engine_for(cpu_.current_seed(), foreign_offset_));
		foreign_offset_ += kOffsetStep;
	}
	/* Normal deviates are made in pairs, and an offset cannot hold the spare one. */
	if (has_short_state())
		drop_spare_deviates(twister());
	return cpu_;
}

uint64_t Sequence::seed() const
{
	const std::lock_guard guard(twister().mutex_);

	return cpu_.current_seed();
}

uint64_t Sequence::offset()
{
	const std::lock_guard guard(twister().mutex_);

	if (!counted_)
		return foreign_offset_;
	counted_->catch_up(twister().engine());
	recent_positions->add(*counted_);
	return offset_after(counted_->words);
}

intrusive_ptr<TensorImpl> Sequence::state()
{
	return has_short_state() ? short_state(seed(), offset()) : twister().get_state();
}

at::CPUGeneratorImpl &Sequence::twister() const
{
	return *cpu_.get<at::CPUGeneratorImpl>();
}

/* A Twister that was set whole has no known offset, so its state stays whole. */
bool Sequence::has_short_state() const
{
	return device_type() == kCUDA && (counted_ || foreign_offset_);
}

void Sequence::move_to(uint64_t seed, uint64_t offset)
{
	TORCH_CHECK(offset % kOffsetStep == 0, "offset must be a multiple of 4");
	if (offset == offset_after(offset >> kCheckBits))
		counted_ = recent_positions->find(seed, offset >> kCheckBits);
	else
		foreign_offset_ = offset;
	twister().set_engine(counted_ ? counted_->engine : at::mt19937(seed));
}

} // namespace c10::vaccel
