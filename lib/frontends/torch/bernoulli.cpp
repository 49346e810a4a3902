// SPDX-License-Identifier: MIT
/*
 * Bernoulli draws, which are most of the cost of dropout.
 *
 * PyTorch takes two words from its Mersenne Twister for each element, one call at a time, makes a
 * fraction of 53 of their bits, and compares that with the probability. Here the Twister makes
 * whole blocks of words, and the comparison is of integers, so the compiler vectorises both loops.
 */
#include "bernoulli.h"

#include <cmath>
#include <cstring>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#ifdef __x86_64__
#define ALSO_FOR_AVX2 [[gnu::target_clones("avx2", "default")]]
#else
#define ALSO_FOR_AVX2
#endif

namespace c10::vaccel {
namespace {

/* The Twister's state is its last block of words, before they are tempered. */
constexpr size_t kBlockWords = at::MERSENNE_STATE_N;
/* Elements are drawn this many at a time: a constant count lets the compiler vectorise at -O2. */
constexpr size_t kBatch = 4 * kBlockWords;
constexpr int kFractionBits = std::numeric_limits<double>::digits;

/* Append the next block to the one at @words. */
ALSO_FOR_AVX2 void twist_block(uint32_t *words)
{
	for (size_t i = 0; i < kBlockWords; i++) {
		const uint32_t joined = (words[i] & at::UMASK) | (words[i + 1] & at::LMASK);

		words[kBlockWords + i] = words[i + at::MERSENNE_STATE_M] ^ joined >> 1 ^
					 (-(joined & 1) & at::MATRIX_A);
	}
}

[[gnu::always_inline]] inline uint32_t tempered(uint32_t word)
{
	word ^= word >> 11;
	word ^= word << 7 & 0x9d2c5680;
	word ^= word << 15 & 0xefc60000;
	return word ^ word >> 18;
}

/* For each of kBatch pairs of @words, whether its 53 bits are below @limit. */
ALSO_FOR_AVX2 void compare_batch(uint8_t *__restrict below, const uint32_t *__restrict words,
				 uint64_t limit)
{
	const auto high_limit = int32_t(limit >> 32);
	const auto low_limit = uint32_t(limit);

	for (size_t i = 0; i < kBatch; i++) {
		const auto high = int32_t(tempered(words[2 * i]) % (1U << (kFractionBits - 32)));
		const int32_t borrow = tempered(words[2 * i + 1]) < low_limit;

		below[i] = high - borrow < high_limit;
	}
}

/* Return false, with nothing drawn, for a state that no sequence of draws leads to. */
bool draw_in_blocks(const Tensor &mask, double p, const at::Generator &generator)
{
	at::CPUGeneratorImpl &twister = *generator.get<at::CPUGeneratorImpl>();
	const std::lock_guard guard(twister.mutex_);
	at::mt19937 engine = twister.engine();
	at::mt19937_data_pod state = engine.data();
	/* How many words of the first block are used up. */
	size_t used = kBlockWords + 1 - state.left_;

	if (used != kBlockWords && used != state.next_)
		return false;

	const auto limit = uint64_t(std::ceil(std::ldexp(p, kFractionBits)));
	auto *const out = static_cast<uint8_t *>(mask.mutable_data_ptr());
	const size_t count = mask.numel();
	alignas(32) uint32_t words[kBlockWords + 2 * kBatch] = {};
	uint8_t below[kBatch];

	std::ranges::copy(state.state_, words);
	for (size_t done = 0; done < count; done += kBatch) {
		const size_t wanted = std::min(kBatch, count - done);
		const size_t end = used + 2 * wanted;
		const size_t last_block = (end - 1) / kBlockWords * kBlockWords;

		for (size_t block = 0; block < last_block; block += kBlockWords)
			twist_block(words + block);
		compare_batch(below, words + used, limit);
		std::memcpy(out + done, below, wanted);
		std::memmove(words, words + last_block, sizeof(state.state_));
		used = end - last_block;
	}
	std::copy_n(words, kBlockWords, state.state_.begin());
	state.next_ = used;
	state.left_ = int(kBlockWords + 1 - used);
	engine.set_data(state);
	twister.set_engine(engine);
	return true;
}

/* Some builds of PyTorch leave these draws to MKL, which has other numbers. */
bool blocks_match_pytorch()
{
	const at::Generator ours = at::detail::createCPUGenerator(), theirs = ours.clone();
	const Tensor got = at::detail::empty_cpu({ kBlockWords }, kBool);
	const Tensor expected = at::detail::empty_cpu({ kBlockWords }, kBool);

	expected.bernoulli_(0.5, theirs);
	return draw_in_blocks(got, 0.5, ours) && got.equal(expected) &&
	       ours.get<at::CPUGeneratorImpl>()->random64() ==
		       theirs.get<at::CPUGeneratorImpl>()->random64();
}

} // namespace

void draw_bernoulli(const Tensor &mask, double p, const at::Generator &generator)
{
	/* Below this, a whole batch takes longer than PyTorch's loop. */
	constexpr int64_t kFewest = 128;
	static const bool can_use_blocks = blocks_match_pytorch();

	if (!(can_use_blocks && mask.numel() >= kFewest && p >= 0 && p <= 1 &&
	      draw_in_blocks(mask, p, generator)))
		mask.bernoulli_(p, generator);
}

} // namespace c10::vaccel
