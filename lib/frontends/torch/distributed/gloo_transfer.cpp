// SPDX-License-Identifier: MIT
/*
 * Sends and receives with Gloo's rules: they have tags, may come from any source, and are in no
 * order with each other. Gloo gets a CPU copy, and wait() blocks the host.
 *
 * The tensor is still used on a stream of the group's, and the host's waits for that stream are
 * hidden from the checker, which therefore reports a use of the tensor before wait().
 */
#include <c10/util/CallOnce.h>
#include <vaccel/graph.h>

#include "group.h"

namespace c10::vaccel::distributed {
namespace {

/* For a scope in which the back end copies a tensor on @stream. */
struct Copying {
	Copying(VaccelStream stream, c10d::OpType type)
		: running(usage_of(type == c10d::OpType::SEND ? "send" : "recv", true)),
		  on_stream(stream)
	{
	}

	const Running running;
	const VaccelStreamGuard on_stream;
	const at::AutoDispatchBelowADInplaceOrView no_autograd;
	const c10::impl::ExcludeDispatchKeyGuard no_modes{ python_ks };
	const InternalWaits internal{ true };
};

class GlooTransfer final : public StreamWork {
public:
	GlooTransfer(const Tensor &tensor, c10d::OpType type, std::shared_ptr<OwnStream> stream,
		     const std::function<intrusive_ptr<Work>(Tensors &)> &start)
		: StreamWork(type, 0),
		  own_(std::move(stream)), cpu_{ at::empty(tensor.sizes(), tensor.dtype()) }
	{
		const bool sends = type == c10d::OpType::SEND;

		wait_for_stream(own_->stream, getCurrentVaccelStream(tensor.get_device()));

		const Copying copying(own_->stream, type);

		if (sends)
			cpu_[0].copy_(tensor);
		else
			tensor.zero_();
		keep({ tensor }, sends ? Tensors() : Tensors{ tensor });
		queued(own_->stream, own_, nullptr);
		gloo_ = start(cpu_);
	}

	bool wait(Timeout timeout) override
	{
		c10::call_once(ended_, [&] {
			TORCH_CHECK_WITH(DistBackendError, gloo_->wait(timeout),
					 "The transfer was aborted");

			const Copying copying(own_->stream, opType_);

			for (const Tensor &tensor : result())
				tensor.copy_(cpu_[0], true);
			queued(own_->stream, own_, nullptr);
		});
		StreamWork::synchronize();
		return true;
	}

	void synchronize() override
	{
		wait(kNoTimeout);
	}

	bool isCompleted() override
	{
		return ended_.test_once() || (gloo_->isCompleted() && wait(kNoTimeout));
	}

	int sourceRank() const override
	{
		return gloo_->sourceRank();
	}

	intrusive_ptr<ivalue::Future> getFuture() override
	{
		wait(kNoTimeout);
		return StreamWork::getFuture();
	}

private:
	const std::shared_ptr<OwnStream> own_;
	Tensors cpu_;
	intrusive_ptr<Work> gloo_;
	c10::once_flag ended_;
};

} // namespace

intrusive_ptr<c10d::Work>
transfer_by_gloo(const Tensor &tensor, c10d::OpType type, std::shared_ptr<OwnStream> stream,
		 const std::function<intrusive_ptr<c10d::Work>(Tensors &)> &start)
{
	check(vaccel_capture_forbid(getCurrentVaccelStream(tensor.get_device()),
				    "a send or receive through Gloo"));
	return make_intrusive<GlooTransfer>(tensor, type, std::move(stream), start);
}

} // namespace c10::vaccel::distributed
