// SPDX-License-Identifier: MIT
/*
 * Sends and receives with Gloo's rules: they have tags, may come from any source, and are in no
 * order with each other. Gloo gets a CPU copy, and wait() blocks the host. Under VACCEL_TORCH_GLOO=1
 * the collectives of a "gloo" group go the same way, so that they can meet those of a rank that
 * gives CPU tensors.
 *
 * The tensor is still used on a stream of the group's, and the host's waits for that stream are
 * hidden from the checker, which therefore reports a use of the tensor before wait().
 */
#include <c10/util/CallOnce.h>
#include <c10/util/env.h>
#include <vaccel/graph.h>

#include "../fallback.h"
#include "group.h"

namespace c10::vaccel::distributed {
namespace {

/* For a scope in which the back end copies a tensor on @stream. */
struct Copying {
	Copying(VaccelStream stream, const Usage &usage) : running(usage), on_stream(stream)
	{
	}

	const Running running;
	const VaccelStreamGuard on_stream;
	const at::AutoDispatchBelowADInplaceOrView no_autograd;
	const c10::impl::ExcludeDispatchKeyGuard no_modes{ python_ks };
	const InternalWaits internal{ true };
};

/* A device tensor, and the CPU tensor that Gloo gets in its place. */
struct Mirror {
	Mirror(const Tensor &tensor, bool is_read, bool is_written)
		: tensor(tensor), cpu(at::empty(tensor.sizes(), tensor.dtype())), is_read(is_read),
		  is_written(is_written)
	{
	}

	Tensor tensor;
	Tensor cpu;
	bool is_read;
	bool is_written;
};

class GlooTransfer final : public StreamWork {
public:
	GlooTransfer(const char *name, c10d::OpType type, std::vector<Mirror> mirrors,
		     std::shared_ptr<OwnStream> stream,
		     const std::function<intrusive_ptr<Work>()> &start)
		: StreamWork(type, 0), usage_(usage_of(name, true)), own_(std::move(stream)),
		  mirrors_(std::move(mirrors))
	{
		const VaccelStream current = getCurrentVaccelStream(own_->stream.device_index());

		check(vaccel_capture_forbid(current, "a transfer through Gloo"));
		wait_for_stream(own_->stream, current);

		const Copying copying(own_->stream, usage_);

		for (const Mirror &each : mirrors_) {
			keep({ each.tensor }, each.is_written ? Tensors{ each.tensor } : Tensors());
			if (each.is_read)
				each.cpu.copy_(each.tensor);
		}
		/* The checker must see a write from now on. Inputs, which may overlap, came first. */
		for (const Mirror &each : mirrors_)
			if (each.is_written)
				each.is_read ? each.tensor.copy_(each.cpu, true) :
					       each.tensor.zero_();
		queued(own_->stream, own_, nullptr);
		gloo_ = start();
	}

	bool wait(Timeout timeout) override
	{
		c10::call_once(ended_, [&] {
			TORCH_CHECK_WITH(DistBackendError, gloo_->wait(timeout),
					 "The transfer was aborted");

			const Copying copying(own_->stream, usage_);

			for (const Mirror &each : mirrors_)
				if (each.is_written)
					each.tensor.copy_(each.cpu, true);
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
	const Usage &usage_;
	const std::shared_ptr<OwnStream> own_;
	const std::vector<Mirror> mirrors_;
	intrusive_ptr<Work> gloo_;
	c10::once_flag ended_;
};

} // namespace

intrusive_ptr<c10d::Work>
transfer_by_gloo(const Tensor &tensor, c10d::OpType type, std::shared_ptr<OwnStream> stream,
		 const std::function<intrusive_ptr<c10d::Work>(Tensors &)> &start)
{
	const bool sends = type == c10d::OpType::SEND;
	const Mirror mirror(tensor, sends, !sends);
	Tensors cpu = { mirror.cpu };

	return make_intrusive<GlooTransfer>(sends ? "send" : "recv", type, std::vector{ mirror },
					    std::move(stream), [&] { return start(cpu); });
}

/* A collective writes its first argument. It returns that, if anything, and then its work. */
bool Group::leave_to_gloo(const OperatorHandle &op, Stack *stack)
{
	static const bool is_asked = utils::get_env("VACCEL_TORCH_GLOO") == "1";

	if (!is_asked || !named_gloo())
		return false;

	const FunctionSchema &schema = op.schema();
	const std::string name = schema.name().substr(std::string_view("c10d::").size());

	if (name == "send" || name.starts_with("recv") || name.find("barrier") != name.npos)
		return false;

	const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
	std::vector<Mirror> mirrors;
	Stack cpu;

	for (size_t i = 0; i < arguments.size(); i++)
		cpu.push_back(map_tensors(arguments[i], [&](const Tensor &tensor) {
			const bool is_read = !schema.arguments()[i].name().starts_with("output");

			return tensor.is_cpu() ? tensor :
						 mirrors.emplace_back(tensor, is_read, !i).cpu;
		}));

	const auto start = [&] {
		op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &cpu);
		return cpu.back().toCustomClass<c10d::Work>();
	};
	const auto stream = own_stream(mirrors.at(0).tensor.get_device(), true);
	const WorkPtr work = make_intrusive<GlooTransfer>(name.c_str(), c10d::OpType::UNKNOWN,
							  std::move(mirrors), stream, start);

	if (schema.returns().size() > 1)
		stack->push_back(arguments[0]);
	stack->emplace_back(work);
	return true;
}

} // namespace c10::vaccel::distributed
