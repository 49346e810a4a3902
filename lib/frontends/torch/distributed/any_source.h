/* SPDX-License-Identifier: MIT */
/*
 * Untagged receives from any source, in a group whose transfers are the library's.
 *
 * The library pairs a send with a receive that names the sender. So each rank keeps in the group's
 * store how many sends it has queued for each other rank. A rank that has queued fewer receives
 * than that knows whom to name.
 */
#pragma once

#include "communicator.h"

namespace c10::vaccel::distributed {

/* The group's lock guards it. Captured transfers are not counted, since replays cannot be. */
class TransferCounts {
public:
	/* Every rank makes one as the group connects. */
	TransferCounts(intrusive_ptr<c10d::Store> store, int rank, int size);

	void count_send(int peer);
	void count_receive(int peer);

	/* A rank with a send that no receive matches yet. Such ranks take turns. */
	std::optional<int> find_sender();

private:
	std::string key(int from, int to) const;

	const intrusive_ptr<c10d::Store> store_;
	const int rank_;
	/* A store outlives destroy_process_group(), and the next group gets the same name. */
	const int64_t round_;
	std::vector<int64_t> sends_;
	std::vector<int64_t> receives_;
	int last_sender_ = -1;
};

/* A receive that has been queued, and the rank that it names. */
struct Receive {
	intrusive_ptr<c10d::Work> work;
	int source;
};

/* Its wait() blocks the host until @try_receive has found a sender, for at most @timeout. */
intrusive_ptr<c10d::Work> receive_from_any(std::function<std::optional<Receive>()> try_receive,
					   Timeout timeout);

} // namespace c10::vaccel::distributed
