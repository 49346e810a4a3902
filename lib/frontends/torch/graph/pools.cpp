// SPDX-License-Identifier: MIT
/* Private pools under PyTorch's ids, and which allocations use_mem_pool() sends to them. */
#include <list>
#include <thread>

#include "graph.h"

namespace c10::vaccel {
namespace {

struct PrivatePool {
	vaccel_mempool_t handle = 0;
	int64_t uses = 0;
};

/* Allocations that go to a pool. A field that is empty or 0 takes any. */
struct Route {
	MempoolId_t pool;
	DeviceIndex device = -1;
	std::optional<std::thread::id> thread;
	std::optional<StreamId> stream;
	/* A capture's route has no pool: the runtime itself takes from the capture's. */
	uint64_t capture = 0;

	bool takes(const VaccelStream &current) const
	{
		if (capture)
			return current.capture_info().id == capture;
		return device == current.device_index() &&
		       stream.value_or(current.id()) == current.id() &&
		       (!thread || thread == std::this_thread::get_id());
	}
};

struct PoolTable {
	std::mutex lock;
	std::map<MempoolId_t, PrivatePool> pools;
	/* Kept for snapshots after a pool has ended, since tensors may outlive it. */
	std::map<vaccel_mempool_t, MempoolId_t> ids;
	/* The newest comes first, and wins. */
	std::list<Route> routes;
	std::atomic<bool> has_routes;
};

auto *const pool_table = new PoolTable;

vaccel_mempool_t acquire_pool(MempoolId_t id, unsigned int flags)
{
	const std::lock_guard guard(pool_table->lock);
	PrivatePool &pool = pool_table->pools[id];

	if (!pool.uses) {
		check(vaccel_mempool_create(flags, &pool.handle));
		pool_table->ids[pool.handle] = id;
	}
	pool.uses++;
	return pool.handle;
}

bool release_pool(MempoolId_t id)
{
	const std::lock_guard guard(pool_table->lock);
	const auto pool = pool_table->pools.find(id);

	if (pool == pool_table->pools.end())
		return false;
	if (--pool->second.uses <= 0) {
		vaccel_mempool_destroy(pool->second.handle);
		pool_table->pools.erase(pool);
	}
	return true;
}

std::list<Route>::iterator add_route(const Route &route)
{
	const std::lock_guard guard(pool_table->lock);

	pool_table->has_routes = true;
	return pool_table->routes.insert(pool_table->routes.begin(), route);
}

/* Under the table's lock. */
void remove_route(std::list<Route>::iterator route)
{
	pool_table->routes.erase(route);
	pool_table->has_routes = !pool_table->routes.empty();
}

/* This takes a use of the pool, which the caller releases after end_route(). */
void begin_route(int64_t device, int64_t first, int64_t second, bool this_thread, bool this_stream)
{
	Route route = { { first, second }, DeviceIndex(device) };

	TORCH_CHECK(device >= 0 && device < device_count(), "There is no device ", device);
	if (this_thread)
		route.thread = std::this_thread::get_id();
	if (this_stream)
		route.stream = getCurrentVaccelStream(route.device).id();
	acquire_pool(route.pool, 0);
	add_route(route);
}

/* This thread's own route, if it has one, since several threads may use one pool. */
void end_route(int64_t device, int64_t first, int64_t second)
{
	const std::lock_guard guard(pool_table->lock);

	for (const bool any_thread : { false, true }) {
		const auto route = std::ranges::find_if(pool_table->routes, [&](const Route &each) {
			return each.device == device && each.pool == MempoolId_t(first, second) &&
			       (any_thread || each.thread == std::this_thread::get_id());
		});

		if (route != pool_table->routes.end())
			return remove_route(route);
	}
	TORCH_CHECK(false, "endAllocatePool: not currently recording to mempool_id");
}

int64_t count_uses(int64_t first, int64_t second)
{
	const std::lock_guard guard(pool_table->lock);
	const auto pool = pool_table->pools.find({ first, second });

	return pool == pool_table->pools.end() ? 0 : pool->second.uses;
}

void use_pool(int64_t first, int64_t second, bool use_on_oom, bool no_split)
{
	acquire_pool({ first, second }, (use_on_oom ? VACCEL_MEMPOOL_SPARE : 0) |
						(no_split ? VACCEL_MEMPOOL_NO_SPLIT : 0));
}

void end_pool_use(int64_t first, int64_t second)
{
	TORCH_CHECK(release_pool({ first, second }), "There is no pool (", first, ", ", second,
		    ")");
}

/* Give back the memory of a pool whose last use is about to end. */
void trim_pool(int64_t first, int64_t second)
{
	const InternalWaits internal(true);

	if (count_uses(first, second) == 1 && wait_before_trimming())
		check(vaccel_mempool_trim(PoolUse({ first, second }).handle));
}

std::vector<int64_t> id_of_pool(int64_t handle)
{
	const std::lock_guard guard(pool_table->lock);
	const MempoolId_t id = pool_table->ids[handle];

	return { int64_t(id.first), int64_t(id.second) };
}

} // namespace

PoolUse::PoolUse(MempoolId_t id) : id(id), handle(acquire_pool(id, 0))
{
}

PoolUse::~PoolUse()
{
	release_pool(id);
}

MempoolId_t new_pool_id(bool for_program)
{
	static std::atomic<CaptureId_t> counts[2];
	const CaptureId_t number = ++counts[for_program];

	return for_program ? MempoolId_t(0, number) : MempoolId_t(number, 0);
}

std::shared_ptr<void> prefer_capture_pool(uint64_t capture)
{
	return { nullptr, [route = add_route({ .capture = capture })](void *) {
			const std::lock_guard guard(pool_table->lock);

			remove_route(route);
		} };
}

vaccel_mempool_t routed_pool()
{
	if (C10_LIKELY(!pool_table->has_routes))
		return 0;

	const VaccelStream stream = getCurrentVaccelStream();
	const std::lock_guard guard(pool_table->lock);

	for (const Route &route : pool_table->routes)
		if (route.takes(stream))
			return route.capture ? 0 : pool_table->pools[route.pool].handle;
	return 0;
}

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("pool_new_number", [] { return int64_t(new_pool_id(true).second); });
	library.def("pool_acquire", use_pool);
	library.def("pool_release", end_pool_use);
	library.def("pool_trim", trim_pool);
	library.def("pool_use_count", count_uses);
	library.def("pool_begin_route", begin_route);
	library.def("pool_end_route", end_route);
	library.def("pool_id", id_of_pool);
}

} // namespace c10::vaccel
