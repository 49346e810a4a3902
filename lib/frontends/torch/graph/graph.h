/* SPDX-License-Identifier: MIT */
/*
 * Graphs. The runtime captures and replays; this folder adds what is PyTorch's own.
 *
 * graph.cpp has the life of a graph, for torch.accelerator and for Python's classes. pools.cpp
 * keeps private pools under PyTorch's ids. host_node.cpp captures an operator that falls back to
 * the CPU, or that draws numbers. outputs.cpp tells the checker which replay a tensor belongs to.
 */
#pragma once

#include <deque>
#include <map>

#include <ATen/core/GraphImplInterface.h>

#include "../generator.h"

namespace c10::vaccel {

/* One use of a private pool. The pool is made with its first use, and ends with its last. */
class PoolUse {
public:
	explicit PoolUse(MempoolId_t id);
	PoolUse(const PoolUse &) = delete;
	~PoolUse();

	const MempoolId_t id;
	const vaccel_mempool_t handle;
};

/* As on CUDA, a graph's own pool is (n, 0), and one that the program asks for is (0, n). */
MempoolId_t new_pool_id(bool for_program);

/* While this lives, the capture's pool comes before the use_mem_pool() contexts around it. */
std::shared_ptr<void> prefer_capture_pool(uint64_t capture);

/* How a graph's host nodes reach one generator's state, replay after replay. */
class RandomUse {
public:
	explicit RandomUse(std::shared_ptr<RandomState> state) : state(std::move(state))
	{
	}

	/* Around each launch. @end is null if it failed. */
	void before_launch();
	void after_launch(const ReplayEnd &end);

	/* In a host node: the sequence of this replay. One node of each replay is the @first. */
	Sequence &sequence(bool first);

	const std::shared_ptr<RandomState> state;

private:
	struct Replay {
		RandomState::Turn turn;
		ReplayEnd end;
	};

	std::mutex lock_;
	/* Those that have not drawn yet. One that fails may never do so. */
	std::deque<Replay> replays_;
	RandomState::Turn current_;
};

class Graph final : public at::GraphImplInterface {
public:
	explicit Graph(const at::GraphImplArgs &arguments) : keeps_graph_(arguments.keep_graph)
	{
	}

	~Graph() override;

	/* The graph whose capture the current stream is in. It throws if there is none. */
	static Graph &capturing();

	void capture_begin(MempoolId_t pool, at::GraphCaptureMode mode) override;
	void capture_end() override;
	void instantiate() override;
	void replay() override;
	void reset() override;
	MempoolId_t pool() const override;
	void enable_debug_mode() override;
	void debug_dump(const std::string &path) override;

	/*
	 * capture_end() without instantiate(), since Python's class runs its hooks between the two.
	 * It returns any warning: in older releases, an operator's own would not reach Python.
	 */
	std::string finish_capture();
	vaccel_graph_t handle(const char *call) const;
	std::vector<MempoolId_t> pools() const;
	void retain_pool(MempoolId_t id);

	/*
	 * For a host node that is being captured: the function that gives it its random numbers. The
	 * node must call that once in each replay.
	 */
	std::function<Sequence &()> use_random_state(const std::shared_ptr<RandomState> &state);

	/* Pinned memory by size, which the current stream's host nodes use one after another. */
	using Buffers = std::multimap<size_t, Storage>;
	Buffers &staging();

	bool is_instantiated() const
	{
		return is_instantiated_;
	}

	/* A host node may need Python's lock, which some of PyTorch's waits do not give up. */
	void finish_each_replay()
	{
		finishes_replays_ = true;
	}

private:
	int stop_capturing(vaccel_graph_t *graph);

	mutable std::mutex lock_;
	bool keeps_graph_;
	bool is_instantiated_ = false;
	bool finishes_replays_ = false;
	/* The stream on which the capture began. */
	std::optional<VaccelStream> stream_;
	/* The runtime's id of the capture, while it is under way. */
	uint64_t capture_ = 0;
	std::shared_ptr<void> pool_preference_;
	vaccel_graph_t graph_ = 0;
	/* The capture's own comes first. */
	std::deque<PoolUse> pools_;
	std::vector<std::shared_ptr<RandomUse>> random_uses_;
	std::map<StreamId, Buffers> staging_;
};

/* outputs.cpp */
void note_launch(vaccel_graph_t graph);

} // namespace c10::vaccel
