// SPDX-License-Identifier: MIT
/* How the ranks of a group find each other, and how Gloo carries their bytes between machines. */
#include "communicator.h"

#include <cstring>

namespace c10::vaccel::distributed {
namespace {

/* What each rank tells the others. Rank 0's id is the one that is used. */
struct Introduction {
	uint64_t machine;
	vaccel_comm_id id;
};

/* The program's own transfers share the Gloo group, so this is a tag that it will not choose. */
constexpr int kTransportTag = 0x76616363;

/* The library keeps the time. A Gloo wait that ran out would close every connection. */
constexpr Timeout kNoLimit = std::chrono::years(10);

using GlooRef = intrusive_ptr<c10d::Backend>;

template <auto transfer> int carry(void *gloo, int peer, const void *bytes, size_t size)
{
	try {
		Tensors tensors = { at::from_blob(const_cast<void *>(bytes), int64_t(size),
						  kByte) };

		std::invoke(transfer, **static_cast<GlooRef *>(gloo), tensors, peer, kTransportTag)
			->wait(kNoLimit);
		return 0;
	} catch (const std::exception &) {
		return -ECONNRESET;
	}
}

vaccel_transport transport_over(const GlooRef &gloo)
{
	return {
		.data = new GlooRef(gloo),
		.send = carry<&c10d::Backend::send>,
		.receive =
			[](void *data, int peer, void *bytes, size_t size) {
				return carry<&c10d::Backend::recv>(data, peer, bytes, size);
			},
		.release = [](void *data) { delete static_cast<GlooRef *>(data); },
	};
}

} // namespace

int64_t nanoseconds(Timeout timeout)
{
	return timeout.count() <= 0 || timeout >= kNoLimit ?
		       VACCEL_FOREVER :
		       std::chrono::nanoseconds(timeout).count();
}

void check_collective(int status)
{
	/* Programs know a timeout by these words of PyTorch's. */
	TORCH_CHECK_WITH(DistBackendError, status != -ETIME,
			 "vaccel caught collective operation timeout: ", vaccel_last_error());
	for (const int failure : { ECONNRESET, EPROTO, EDEADLK, ECANCELED })
		TORCH_CHECK_WITH(DistBackendError, status != -failure,
				 "vaccel error: ", vaccel_last_error());
	check(status);
}

std::vector<std::string> exchange_values(c10d::Store &store, const std::string &topic, int rank,
					 int size, const std::string &value, Timeout timeout)
{
	/* A store outlives destroy_process_group(), and the next group gets the same name. */
	const int64_t round = store.add(str("vaccel/", topic, "/rounds/", rank), 1);
	std::vector<std::string> keys, values;

	for (int each = 0; each < size; each++)
		keys.push_back(str("vaccel/", topic, "/", round, "/", each));
	store.set(keys[rank], value);
	try {
		store.wait(keys, timeout);
	} catch (const std::exception &) {
		std::vector<std::string> missing;

		for (int each = 0; each < size; each++)
			if (!store.check({ keys[each] }))
				missing.push_back(str("rank ", each));
		TORCH_CHECK_WITH(DistBackendError, missing.empty(),
				 "vaccel error: ", Join(", ", missing),
				 " did not join the process group within ", timeout.count(), " ms");
	}
	for (const std::string &key : keys)
		values.push_back(store.get_to_str(key));
	return values;
}

Communicator::Communicator(c10d::Store &store, const GlooRef &gloo, const std::string &name,
			   DeviceIndex device)
	: device(device), rank(gloo->getRank()), size(gloo->getSize()),
	  timeout_(gloo->getBackendOptions()->timeout)
{
	const VaccelGuard guard(device);
	const Timeout timeout = timeout_;
	std::vector<Introduction> ranks;
	Introduction own = {};

	check(vaccel_comm_machine(&own.machine));
	check(vaccel_comm_make_id(&own.id));
	for (const std::string &bytes :
	     exchange_values(store, "connect", rank, size,
			     { reinterpret_cast<char *>(&own), sizeof(own) }, timeout)) {
		TORCH_CHECK(bytes.size() == sizeof(own), "The ranks' releases of vaccel differ");
		std::memcpy(&ranks.emplace_back(), bytes.data(), sizeof(own));
	}

	const bool one_machine = std::ranges::all_of(ranks, [&](const Introduction &other) {
		return other.machine == own.machine;
	});
	const vaccel_transport transport = one_machine ? vaccel_transport() : transport_over(gloo);
	vaccel_comm_options options = {};

	options.size = sizeof(options);
	options.timeout_ns = nanoseconds(timeout);
	options.name = name.c_str();
	options.transport = one_machine ? nullptr : &transport;
	check_collective(
		vaccel_comm_create(VACCEL_CURRENT, &ranks[0].id, rank, size, &options, &handle));
}

Timeout Communicator::exchange_timeout(Timeout timeout)
{
	const Timeout old = timeout_.exchange(timeout);

	/* This fails only once the communicator has been left, when no timeout matters. */
	if (timeout != old)
		vaccel_comm_set_timeout(handle, nanoseconds(timeout));
	return old;
}

} // namespace c10::vaccel::distributed
