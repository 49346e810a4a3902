// SPDX-License-Identifier: MIT
/*
 * PyTorch's generators. During a capture nothing is drawn, so a state that is read then is only a
 * bookmark: each replay saves its own place there, and goes back to it where the state is set.
 * Activation checkpointing needs that.
 */
#include "generator.h"

#include <map>

namespace c10::vaccel {
namespace {

/* The bookmarks, by the offsets that stand for them. Each lives as long as its graph. */
class Bookmarks {
public:
	uint64_t add(const std::shared_ptr<Sequence> &place)
	{
		const std::lock_guard guard(lock_);

		std::erase_if(places_, [](const auto &each) { return each.second.expired(); });
		places_[last_ += 4] = place;
		return last_;
	}

	std::shared_ptr<Sequence> find(uint64_t offset)
	{
		const std::lock_guard guard(lock_);

		return places_.contains(offset) ? places_[offset].lock() : nullptr;
	}

private:
	std::mutex lock_;
	std::map<uint64_t, std::weak_ptr<Sequence>> places_;
	/* No program draws its way up to here. */
	uint64_t last_ = uint64_t(0x7ffffff) << 36;
};

auto *const bookmarks = new Bookmarks;

class DeviceGenerator final : public GeneratorImpl {
public:
	DeviceGenerator(DeviceIndex device, std::shared_ptr<RandomState> state)
		: GeneratorImpl({ device_type(), device }, DispatchKeySet(tensor_key())),
		  state(std::move(state))
	{
	}

	static const DeviceGenerator &from(const GeneratorImpl &generator)
	{
		TORCH_CHECK(generator.device().type() == device_type(), "Expected a '",
			    device_type(), "' device type for generator but found '",
			    generator.device().type(), "'");
		return static_cast<const DeviceGenerator &>(generator);
	}

	void set_current_seed(uint64_t seed) override
	{
		if (is_capturing())
			require_same_seed(seed);
		else
			state->replace({ seed, 0 });
	}

	uint64_t current_seed() const override
	{
		return state->next_turn().sequence->seed();
	}

	uint64_t seed() override
	{
		set_current_seed(c10::detail::getNonDeterministicRandom());
		return current_seed();
	}

	void set_offset(uint64_t offset) override
	{
		set_state(*short_state(current_seed(), offset));
	}

	uint64_t get_offset() const override
	{
		if (!is_capturing())
			return state->now()->offset();

		const auto place = std::make_shared<Sequence>(current_seed(), 0);

		capture_random_step(state, [place](Sequence &sequence) { *place = sequence; });
		return bookmarks->add(place);
	}

	void set_state(const TensorImpl &given) override
	{
		if (!is_capturing())
			return state->replace(Sequence(given));

		const auto fields = read_short_state(given);
		auto place = fields ? bookmarks->find(fields->second) : nullptr;

		if (!place) {
			place = std::make_shared<Sequence>(given);
			require_same_seed(place->seed());
		}
		capture_random_step(state, [place](Sequence &sequence) { sequence = *place; });
	}

	intrusive_ptr<TensorImpl> get_state() const override
	{
		return is_capturing() ? short_state(current_seed(), get_offset()) :
					state->now()->state();
	}

	void graphsafe_set_state(const intrusive_ptr<GeneratorImpl> &other) override
	{
		state = from(*other).state;
	}

	intrusive_ptr<GeneratorImpl> graphsafe_get_state() const override
	{
		return make_intrusive<DeviceGenerator>(device_.index(), state);
	}

	std::shared_ptr<RandomState> state;

private:
	GeneratorImpl *clone_impl() const override
	{
		TORCH_CHECK(!is_capturing(), "Cannot clone a generator during graph capture.");
		return new DeviceGenerator(device_.index(),
					   std::make_shared<RandomState>(*state->now()));
	}

	void require_same_seed(uint64_t seed) const
	{
		TORCH_CHECK(
			seed == current_seed(),
			"A generator can be seeded during stream capture only if new seed is the "
			"same as the original seed.");
	}
};

} // namespace

void wait_for_replay(const ReplayEnd &end)
{
	const InternalWaits internal(true);

	/* A failure is for the program's own waits to report. */
	if (end &&
	    vaccel_event_synchronize(vaccel_event_t(end->eventId()), VACCEL_FOREVER) == -EINTR)
		throw_error(-EINTR);
}

RandomState::RandomState(const Sequence &sequence)
{
	replace(sequence);
}

std::shared_ptr<Sequence> RandomState::now()
{
	const Turn turn = next_turn();

	wait_for_replay(turn.after);
	return turn.sequence;
}

void RandomState::replace(const Sequence &sequence)
{
	const std::lock_guard guard(lock_);

	next_ = { std::make_shared<Sequence>(sequence), nullptr };
}

RandomState::Turn RandomState::next_turn()
{
	const std::lock_guard guard(lock_);

	return next_;
}

void RandomState::lend_until(const ReplayEnd &end)
{
	const std::lock_guard guard(lock_);

	next_.after = end;
}

at::Generator new_generator(DeviceIndex device)
{
	return at::make_generator<DeviceGenerator>(
		resolve_device(device),
		std::make_shared<RandomState>(Sequence(default_rng_seed_val, 0)));
}

const at::Generator &default_generator(DeviceIndex device)
{
	static const auto *const generators = [] {
		auto *all = new at::Generator[VACCEL_MAX_DEVICES];

		for (DeviceIndex index = 0; index < VACCEL_MAX_DEVICES; index++) {
			all[index] = new_generator(index);
			random_state_of(all[index])
				->replace({ c10::detail::getNonDeterministicRandom(), 0 });
		}
		return all;
	}();

	device = resolve_device(device);
	TORCH_CHECK(device >= 0 && device < VACCEL_MAX_DEVICES, "There is no vaccel:", +device);
	return generators[device];
}

std::shared_ptr<RandomState> random_state_of(const IValue &generator)
{
	const at::Generator chosen = generator.isNone() ? default_generator(-1) :
							  generator.toGenerator();

	return DeviceGenerator::from(*chosen.unsafeGetGeneratorImpl()).state;
}

} // namespace c10::vaccel
