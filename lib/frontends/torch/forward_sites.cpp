// SPDX-License-Identifier: MIT
/*
 * Tells the checker which forward line each gradient belongs to. Autograd numbers its nodes, and
 * shows an observer that number twice: at the operator that makes a node, and when the node runs.
 */
#include <ATen/record_function.h>
#include <vaccel/check.h>

#include "backend.h"

namespace c10::vaccel {
namespace {

/* A node that is this many older than the newest has lost its line. */
constexpr size_t kRememberedNodes = 1 << 18;

struct ForwardSite {
	uint64_t thread;
	int64_t node;
	vaccel_site_t site;
};

std::mutex forward_sites_lock;
ForwardSite *forward_sites;

/* Each thread numbers its own nodes from 0, so each starts at another place in the table. */
ForwardSite &slot_of(uint64_t thread, int64_t node)
{
	return forward_sites[(thread * 0x9e3779b1 + node) % kRememberedNodes];
}

std::unique_ptr<at::ObserverContext> enter_operator(const at::RecordFunction &call)
{
	if (call.seqNr() < 0)
		return nullptr;

	const ForwardSite here = { call.threadId(), call.seqNr(), vaccel_check_site() };
	const std::lock_guard guard(forward_sites_lock);

	slot_of(here.thread, here.node) = here;
	return nullptr;
}

/* Backward passes can nest. */
struct OuterSite final : at::ObserverContext {
	vaccel_site_t site;
};

std::unique_ptr<at::ObserverContext> enter_node(const at::RecordFunction &call)
{
	auto outer = std::make_unique<OuterSite>();
	const std::lock_guard guard(forward_sites_lock);
	const ForwardSite &slot = slot_of(call.forwardThreadId(), call.seqNr());
	const bool known = slot.thread == call.forwardThreadId() && slot.node == call.seqNr();

	outer->site = vaccel_check_set_forward_site(known ? slot.site : 0);
	return outer;
}

void leave_node(const at::RecordFunction &, at::ObserverContext *outer)
{
	vaccel_check_set_forward_site(static_cast<OuterSite *>(outer)->site);
}

} // namespace

void track_forward_sites()
{
	if (!vaccel_check_site())
		return;
	forward_sites = new ForwardSite[kRememberedNodes]();
	at::addGlobalCallback(
		at::RecordFunctionCallback(enter_operator).scopes({ at::RecordScope::FUNCTION }));
	at::addGlobalCallback(at::RecordFunctionCallback(enter_node, leave_node)
				      .scopes({ at::RecordScope::BACKWARD_FUNCTION }));
}

} // namespace c10::vaccel
