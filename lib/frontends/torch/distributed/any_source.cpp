// SPDX-License-Identifier: MIT
#include "any_source.h"

#include <thread>

namespace c10::vaccel::distributed {
namespace {

class AnySourceWork final : public c10d::Work {
public:
	AnySourceWork(std::function<std::optional<Receive>()> try_receive, Timeout timeout)
		: Work(-1, c10d::OpType::RECVANYSOURCE), try_receive_(std::move(try_receive)),
		  timeout_(timeout)
	{
	}

	bool wait(Timeout timeout) override
	{
		return wait_for_sender(timeout).wait(timeout);
	}

	void synchronize() override
	{
		wait_for_sender(kNoTimeout).synchronize();
	}

	bool isCompleted() override
	{
		return is_queued() && receive_->work->isCompleted();
	}

	int sourceRank() const override
	{
		const std::lock_guard guard(mutex_);

		TORCH_CHECK(receive_, "The source of a receive is known only after wait()");
		return receive_->source;
	}

	Tensors result() override
	{
		return wait_for_sender(kNoTimeout).result();
	}

	intrusive_ptr<ivalue::Future> getFuture() override
	{
		return wait_for_sender(kNoTimeout).getFuture();
	}

private:
	bool is_queued()
	{
		const std::lock_guard guard(mutex_);

		if (!receive_)
			receive_ = try_receive_();
		return bool(receive_);
	}

	/* A store cannot wait for one of several keys to change, so this polls. */
	Work &wait_for_sender(Timeout timeout)
	{
		const Timeout limit = timeout == kNoTimeout ? timeout_ : timeout;
		const auto start = std::chrono::steady_clock::now();

		while (!is_queued()) {
			const auto waited = std::chrono::steady_clock::now() - start;

			TORCH_CHECK_WITH(DistBackendError,
					 limit == kNoTimeout ||
						 std::chrono::floor<Timeout>(waited) < limit,
					 "vaccel error: no rank sent anything within ",
					 limit.count(), " ms");
			std::this_thread::sleep_for(
				std::min<std::chrono::nanoseconds>(waited / 8, Timeout(20)));
		}
		return *receive_->work;
	}

	const std::function<std::optional<Receive>()> try_receive_;
	const Timeout timeout_;
	/* Set once, under Work::mutex_. */
	std::optional<Receive> receive_;
};

} // namespace

TransferCounts::TransferCounts(intrusive_ptr<c10d::Store> store, int rank, int size)
	: store_(std::move(store)), rank_(rank),
	  round_(store_->add(str("vaccel/sends/rounds/", rank), 1)), sends_(size), receives_(size)
{
}

std::string TransferCounts::key(int from, int to) const
{
	return str("vaccel/sends/", round_, "/", from, "/", to);
}

void TransferCounts::count_send(int peer)
{
	try {
		store_->set(key(rank_, peer), std::to_string(++sends_[peer]));
	} catch (const std::exception &) {
		/* The store's process may have ended. A receive that names this rank needs no store. */
	}
}

void TransferCounts::count_receive(int peer)
{
	receives_[peer]++;
}

std::optional<int> TransferCounts::find_sender()
{
	const int size = int(receives_.size());

	for (int step = 1; step <= size; step++) {
		const int peer = (last_sender_ + step) % size;
		const std::string name = key(peer, rank_);

		if (store_->check({ name }) &&
		    std::stoll(store_->get_to_str(name)) > receives_[peer])
			return last_sender_ = peer;
	}
	return std::nullopt;
}

intrusive_ptr<c10d::Work> receive_from_any(std::function<std::optional<Receive>()> try_receive,
					   Timeout timeout)
{
	return make_intrusive<AnySourceWork>(std::move(try_receive), timeout);
}

} // namespace c10::vaccel::distributed
