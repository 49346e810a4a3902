// SPDX-License-Identifier: MIT
/* A graph, from capture to reset. Mistakes in that order of calls are refused as CUDAGraph does. */
#include "graph.h"

#include <c10/util/ScopeExit.h>

namespace c10::vaccel {
namespace {

/* The graphs that are being captured, by the runtime's id of the capture. */
struct Captures {
	std::mutex lock;
	std::map<uint64_t, Graph *> graphs;
};

auto *const captures = new Captures;

/* Programs match PyTorch's messages, which have this word. */
const char *kind_of_graph()
{
	return device_type() == kCUDA ? "CUDA" : "vaccel";
}

vaccel_capture_mode runtime_mode(at::GraphCaptureMode mode)
{
	return mode == at::GraphCaptureMode::Relaxed	 ? VACCEL_CAPTURE_RELAXED :
	       mode == at::GraphCaptureMode::ThreadLocal ? VACCEL_CAPTURE_THREAD_LOCAL :
							   VACCEL_CAPTURE_GLOBAL;
}

vaccel_graph_info graph_info(vaccel_graph_t graph)
{
	vaccel_graph_info info = {};

	info.size = sizeof(info);
	check(vaccel_graph_get_info(graph, &info));
	return info;
}

ReplayEnd record_end(const VaccelStream &stream)
{
	const auto end = std::make_shared<Event>(device_type());

	end->record(stream);
	return end;
}

bool is_over(const ReplayEnd &end)
{
	const InternalWaits internal(true);

	return end && vaccel_event_query(vaccel_event_t(end->eventId())) != -EAGAIN;
}

} // namespace

void RandomUse::before_launch()
{
	const std::lock_guard guard(lock_);

	replays_.push_back({ state->next_turn(), nullptr });
}

void RandomUse::after_launch(const ReplayEnd &end)
{
	const std::lock_guard guard(lock_);

	if (end)
		state->lend_until(end);
	/* The replay may have drawn already, and then so have all before it. */
	if (replays_.empty())
		return;
	if (end)
		replays_.back().end = end;
	else
		replays_.pop_back();
}

Sequence &RandomUse::sequence(bool first)
{
	if (first) {
		{
			const std::lock_guard guard(lock_);

			while (!replays_.empty() && is_over(replays_.front().end))
				replays_.pop_front();
			TORCH_CHECK(!replays_.empty(), "the graph was not launched by replay()");
			current_ = std::move(replays_.front().turn);
			replays_.pop_front();
		}
		wait_for_replay(current_.after);
	}
	return *current_.sequence;
}

Graph::~Graph()
{
	reset();
}

Graph &Graph::capturing()
{
	const uint64_t id = getCurrentVaccelStream().capture_info().id;
	const std::lock_guard guard(captures->lock);

	TORCH_CHECK(id, "The current stream is not currently capturing.");
	TORCH_CHECK(captures->graphs.contains(id),
		    "The current stream's capture was not begun through PyTorch.");
	return *captures->graphs[id];
}

void Graph::capture_begin(MempoolId_t pool, at::GraphCaptureMode mode)
{
	const VaccelStream stream = getCurrentVaccelStream();
	vaccel_capture_options options = { sizeof(options), runtime_mode(mode), 0 };

	TORCH_CHECK(!graph_ && !capture_, "This ", kind_of_graph(),
		    "Graph instance already owns a captured graph. To "
		    "capture a new one, reset() it or create a new instance.");
	TORCH_CHECK(
		stream.id(), kind_of_graph(),
		" graphs must be captured on a non-default stream. They may be replayed on any.");
	TORCH_CHECK(!pool.first || !pool.second, "(", pool.first, ", ", pool.second,
		    ") is not the id of a pool.");
	start_using(stream.device_index());

	const PoolUse use(pool.first || pool.second ? pool : new_pool_id(false));

	options.pool = use.handle;
	check(vaccel_capture_begin(stream, &options));
	pools_.emplace_back(use.id);
	stream_ = stream;
	capture_ = stream.capture_info().id;
	pool_preference_ = prefer_capture_pool(capture_);

	const std::lock_guard guard(captures->lock);

	captures->graphs[capture_] = this;
}

int Graph::stop_capturing(vaccel_graph_t *graph)
{
	const std::lock_guard guard(captures->lock);
	vaccel_stream_t stream;

	captures->graphs.erase(std::exchange(capture_, 0));
	pool_preference_ = nullptr;
	staging_.clear();
	return vaccel_stream_from_id(stream_->device_index(), stream_->id(), &stream) ?:
		       vaccel_capture_end(stream, graph);
}

std::string Graph::finish_capture()
{
	TORCH_CHECK(capture_, "capture_end() was called without capture_begin().");
	TORCH_CHECK(getCurrentVaccelStream() == *stream_,
		    "Capture must end on the same stream it began on.");
	try {
		check(stop_capturing(&graph_));
	} catch (const std::exception &) {
		reset();
		throw;
	}
	if (graph_info(graph_).nodes)
		return "";
	return str("The ", kind_of_graph(),
		   " Graph is empty. Its work may have gone to another device or stream.");
}

void Graph::capture_end()
{
	if (const std::string warning = finish_capture(); !warning.empty())
		TORCH_WARN(warning);
	if (!keeps_graph_)
		instantiate();
}

/* The runtime's graph is ready as it is captured, so only the rules of this step remain. */
void Graph::instantiate()
{
	TORCH_CHECK(graph_, "capture_end() must have been called before calling instantiate");
	TORCH_CHECK(keeps_graph_ || !is_instantiated_,
		    "instantiate() is intended to be called by the user only when keep_graph=true");
	is_instantiated_ = true;
}

vaccel_graph_t Graph::handle(const char *call) const
{
	TORCH_CHECK(graph_, "Called ", kind_of_graph(), "Graph::", call,
		    " without a preceding successful capture.");
	return graph_;
}

void Graph::replay()
{
	std::unique_lock guard(lock_);
	const vaccel_graph_t graph = handle("replay");
	const VaccelStream stream = getCurrentVaccelStream(stream_->device_index());
	ReplayEnd end;

	is_instantiated_ = true;
	for (const auto &use : random_uses_)
		use->before_launch();
	{
		const auto tell_generators = make_scope_exit([&] {
			for (const auto &use : random_uses_)
				use->after_launch(end);
		});

		check(vaccel_graph_launch(graph, stream));
		if (finishes_replays_ || !random_uses_.empty())
			end = record_end(stream);
	}
	note_launch(graph);
	guard.unlock();
	if (finishes_replays_)
		wait_for_replay(end);
}

/* The destructor calls this, so it must not throw. */
void Graph::reset()
{
	const std::lock_guard guard(lock_);

	if (capture_)
		stop_capturing(&graph_);
	if (graph_)
		vaccel_graph_destroy(std::exchange(graph_, 0));
	is_instantiated_ = finishes_replays_ = false;
	random_uses_.clear();
	pools_.clear();
}

MempoolId_t Graph::pool() const
{
	return pools().front();
}

std::vector<MempoolId_t> Graph::pools() const
{
	std::vector<MempoolId_t> ids;

	handle("pool()");
	for (const PoolUse &use : pools_)
		ids.push_back(use.id);
	return ids;
}

void Graph::retain_pool(MempoolId_t id)
{
	const std::lock_guard guard(lock_);

	TORCH_CHECK(capture_, "retain_pool may only be called during capture.");
	TORCH_CHECK(id.first || id.second, "retain_pool expected a non-default memory pool.");
	if (std::ranges::find(pools_, id, &PoolUse::id) == pools_.end())
		pools_.emplace_back(id);
}

void Graph::enable_debug_mode()
{
	keeps_graph_ = true;
}

void Graph::debug_dump(const std::string &path)
{
	check(vaccel_graph_dump(handle("debug_dump"), path.c_str()));
}

Graph::Buffers &Graph::staging()
{
	const std::lock_guard guard(lock_);

	return staging_[getCurrentVaccelStream().id()];
}

std::function<Sequence &()> Graph::use_random_state(const std::shared_ptr<RandomState> &state)
{
	const std::lock_guard guard(lock_);
	auto use = std::ranges::find(random_uses_, state, &RandomUse::state);
	const bool first = use == random_uses_.end();

	if (first)
		use = random_uses_.insert(use, std::make_shared<RandomUse>(state));
	return [use = *use, first]() -> Sequence & { return use->sequence(first); };
}

namespace {

[[maybe_unused]] const bool graphs_registered = (register_graphs("VACCEL"), true);

/* Python holds a graph by its address. */
Graph &graph_at(int64_t address)
{
	return *reinterpret_cast<Graph *>(address);
}

std::vector<int64_t> pools_of(int64_t graph)
{
	std::vector<int64_t> numbers;

	for (const auto &[first, second] : graph_at(graph).pools())
		numbers.insert(numbers.end(), { int64_t(first), int64_t(second) });
	return numbers;
}

void begin_capture(int64_t graph, int64_t first, int64_t second, int64_t mode)
{
	graph_at(graph).capture_begin({ first, second }, at::GraphCaptureMode(mode));
}

} // namespace

void register_graphs(const char *device_name)
{
	at::GraphImplRegistry()->Register(
		device_name,
		[](at::GraphImplArgs arguments) { return std::make_unique<Graph>(arguments); },
		REGISTRY_PREFERRED);
}

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("graph_create", [](bool keep) { return int64_t(new Graph({ keep })); });
	library.def("graph_destroy", [](int64_t graph) { delete &graph_at(graph); });
	library.def("graph_begin", begin_capture);
	library.def("graph_end", [](int64_t graph) { return graph_at(graph).finish_capture(); });
	library.def("graph_instantiate", [](int64_t graph) { graph_at(graph).instantiate(); });
	library.def("graph_is_instantiated",
		    [](int64_t graph) { return graph_at(graph).is_instantiated(); });
	library.def("graph_replay", [](int64_t graph) { graph_at(graph).replay(); });
	library.def("graph_reset", [](int64_t graph) { graph_at(graph).reset(); });
	library.def("graph_pools", pools_of);
	library.def("graph_retain_pool", [](int64_t graph, int64_t first, int64_t second) {
		graph_at(graph).retain_pool({ first, second });
	});
	library.def("graph_keep", [](int64_t graph) { graph_at(graph).enable_debug_mode(); });
	library.def("graph_dump",
		    [](int64_t graph, std::string path) { graph_at(graph).debug_dump(path); });
	library.def("graph_handle", [](int64_t graph, std::string call) {
		return int64_t(graph_at(graph).handle(call.c_str()));
	});
	library.def("capturing_graph", [] { return int64_t(&Graph::capturing()); });
	library.def("is_capturing", is_capturing);
}

} // namespace c10::vaccel
