/* SPDX-License-Identifier: MIT */
/* A generator's state, as the fallback and a graph's replays draw from it. */
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/Event.h>

#include "backend.h"

namespace c10::vaccel {

/* A Twister, and how many words it has drawn since it was seeded. */
struct Position {
	at::mt19937 engine;
	uint64_t words = 0;

	void advance(uint64_t count);
	/* @later is the same Twister, after more draws. */
	void catch_up(const at::mt19937 &later);
};

/* A place in the random numbers of one seed. sequence.cpp explains the offsets. */
class Sequence {
public:
	Sequence(uint64_t seed, uint64_t offset);
	/* From either form that state() gives. CUDA's may lack the offset. */
	explicit Sequence(const TensorImpl &state);
	Sequence(const Sequence &other);
	Sequence &operator=(const Sequence &other);

	/* The generator for one operator to draw from. */
	const at::Generator &start_drawing();

	uint64_t seed() const;
	uint64_t offset();
	intrusive_ptr<TensorImpl> state();

private:
	at::CPUGeneratorImpl &twister() const;
	bool has_short_state() const;
	void move_to(uint64_t seed, uint64_t offset);

	at::Generator cpu_ = at::detail::createCPUGenerator();
	/* Where the Twister was when the offset was last read. Draws are counted only then. */
	std::optional<Position> counted_;
	/* The offset, if it is not one of ours; else 0. */
	uint64_t foreign_offset_ = 0;
};

/* CUDA's form of a state, and the seed and offset in one of that form. */
intrusive_ptr<TensorImpl> short_state(uint64_t seed, uint64_t offset);
std::optional<std::pair<uint64_t, uint64_t>> read_short_state(const TensorImpl &state);

/* Recorded just after a replay, or null. */
using ReplayEnd = std::shared_ptr<Event>;

/* A card would not wait here, so the checker learns no order from it. */
void wait_for_replay(const ReplayEnd &end);

/*
 * What generators share through graphsafe_get_state(). A replay draws some time after it was
 * launched, but must get the numbers that eager calls would have got at the launch. So the sequence
 * is lent to it until it ends. Seeding starts a new sequence, and need not wait.
 */
class RandomState {
public:
	/* A replay's sequence, and the end of the replay that has it first. */
	struct Turn {
		std::shared_ptr<Sequence> sequence;
		ReplayEnd after;
	};

	explicit RandomState(const Sequence &sequence);

	/* The sequence, once the replays that were launched have drawn from it. */
	std::shared_ptr<Sequence> now();
	void replace(const Sequence &sequence);

	Turn next_turn();
	void lend_until(const ReplayEnd &end);

private:
	std::mutex lock_;
	Turn next_;
};

/* The state of an operator's generator argument, which may be None. */
std::shared_ptr<RandomState> random_state_of(const IValue &generator);

/* graph/host_node.cpp: make each replay of the current stream's capture take this step. */
void capture_random_step(const std::shared_ptr<RandomState> &state,
			 std::function<void(Sequence &)> step);

} // namespace c10::vaccel
