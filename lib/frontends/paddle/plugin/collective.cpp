// SPDX-License-Identifier: MIT
/*
 * Collectives, which Paddle calls xccl. Paddle's process group passes the id between the ranks,
 * and orders its own stream with the one that computes.
 */
#include <cstdio>
#include <map>
#include <utility>
#include <vector>

#include <paddle/common/enforce.h>
#include <vaccel/collective.h>

#include "plugin.h"

namespace vaccel_paddle {
namespace {

/* How many groups this thread is in, and the events that it has recorded there. */
thread_local int group_depth;
thread_local std::vector<std::pair<C_Event, C_Stream>> grouped_records;

} // namespace

void note_record(C_Event event, C_Stream stream)
{
	if (group_depth)
		grouped_records.emplace_back(event, stream);
}

/* Python calls these two as well, since Paddle does not pass batch_isend_irecv()'s group on. */
extern "C" __attribute__((visibility("default"))) int vaccel_paddle_begin_group()
{
	group_depth++;
	return vaccel_group_begin();
}

/* Only now is the work queued, so the events with which Paddle follows it must move behind it. */
extern "C" __attribute__((visibility("default"))) int vaccel_paddle_end_group()
{
	Label label("paddle::xccl_group");
	Interruptible interruptible;
	int status = vaccel_group_end();

	if (group_depth && !--group_depth)
		for (auto [event, stream] : std::exchange(grouped_records, {}))
			if (!status)
				vaccel_event_record(handle(event), handle(stream));
	return status;
}

namespace {

struct Elements {
	/* A complex number is two reals. */
	Elements(size_t count, C_DataType paddle_type)
	{
		static const std::map<C_DataType, vaccel_type> types = {
			{ BOOL, VACCEL_TYPE_BOOL },	 { UINT8, VACCEL_TYPE_U8 },
			{ UINT16, VACCEL_TYPE_U16 },	 { UINT32, VACCEL_TYPE_U32 },
			{ UINT64, VACCEL_TYPE_U64 },	 { INT8, VACCEL_TYPE_I8 },
			{ INT16, VACCEL_TYPE_I16 },	 { INT32, VACCEL_TYPE_I32 },
			{ INT64, VACCEL_TYPE_I64 },	 { FLOAT16, VACCEL_TYPE_F16 },
			{ BFLOAT16, VACCEL_TYPE_BF16 },	 { FLOAT32, VACCEL_TYPE_F32 },
			{ FLOAT64, VACCEL_TYPE_F64 },	 { COMPLEX64, VACCEL_TYPE_F32 },
			{ COMPLEX128, VACCEL_TYPE_F64 },
		};

		is_complex = paddle_type == COMPLEX64 || paddle_type == COMPLEX128;
		type = types.at(paddle_type);
		this->count = is_complex ? 2 * count : count;
	}

	vaccel_comm_op reduction(C_CCLReduceOp op) const
	{
		static const std::map<C_CCLReduceOp, vaccel_comm_op> ops = {
			{ SUM, VACCEL_COMM_SUM },      { AVG, VACCEL_COMM_AVG },
			{ MAX, VACCEL_COMM_MAX },      { MIN, VACCEL_COMM_MIN },
			{ PRODUCT, VACCEL_COMM_PROD },
		};

		if (is_complex && op != SUM && op != AVG)
			PADDLE_THROW(common::errors::InvalidArgument(
				"vaccel reduces complex numbers only by SUM or AVG."));
		return ops.at(op);
	}

	size_t count;
	vaccel_type type;
	bool is_complex;
};

/* Paddle's profiler takes work with "xccl" in its name for communication. */
template <typename Function, typename... Arguments>
C_Status queue(const char *name, Function function, C_CCLComm comm, C_Stream stream,
	       Arguments... arguments)
{
	Label label(name);
	Interruptible interruptible;
	Timed timed(handle(stream));

	return check(function(handle(comm), handle(stream), arguments...));
}

C_Status get_id_size(size_t *size)
{
	*size = sizeof(vaccel_comm_id);
	return C_SUCCESS;
}

C_Status make_id(C_CCLRootId *id)
{
	return check(vaccel_comm_make_id(static_cast<vaccel_comm_id *>(id->data)));
}

/* Paddle passes no timeout on, so this reads its setting, which is in milliseconds. */
int64_t timeout_ns()
{
	const char *setting = getenv("PADDLE_PG_TIMEOUT");

	return (setting ? strtoll(setting, nullptr, 10) : 1800000) * 1000000;
}

C_Status create_comm(size_t ranks, C_CCLRootId *id, size_t rank, C_CCLComm *comm)
{
	vaccel_comm_options options = { sizeof(options), 0, timeout_ns() };
	vaccel_comm_t created;
	Internal internal(true);
	Interruptible interruptible;

	PADDLE_ENFORCE_EQ(id->sz, sizeof(vaccel_comm_id),
			  common::errors::InvalidArgument("The first rank does not use vaccel."));
	check(vaccel_comm_create(context_of(current_device),
				 static_cast<vaccel_comm_id *>(id->data), static_cast<int>(rank),
				 static_cast<int>(ranks), &options, &created));
	*comm = reinterpret_cast<C_CCLComm>(created);
	return C_SUCCESS;
}

C_Status destroy_comm(C_CCLComm comm)
{
	Interruptible interruptible;

	vaccel_comm_destroy(handle(comm));
	return C_SUCCESS;
}

/* Paddle's buffer has 128 bytes. */
C_Status get_comm_name(C_CCLComm comm, char *name)
{
	snprintf(name, 128, "vaccel communicator %p", static_cast<void *>(comm));
	return C_SUCCESS;
}

C_Status all_reduce(void *from, void *to, size_t count, C_DataType type, C_CCLReduceOp op,
		    C_CCLComm comm, C_Stream stream)
{
	Elements elements(count, type);
	/* Paddle's barrier is such a sum, of a float that it never wrote. */
	Internal may_be_barrier(from == to && count == 1 && type == FLOAT32 && op == SUM);

	return queue("paddle::xccl_all_reduce", vaccel_all_reduce, comm, stream, to, from,
		     elements.count, elements.type, elements.reduction(op), nullptr);
}

C_Status reduce(void *from, void *to, size_t count, C_DataType type, C_CCLReduceOp op, size_t root,
		C_CCLComm comm, C_Stream stream)
{
	Elements elements(count, type);

	return queue("paddle::xccl_reduce", vaccel_reduce, comm, stream, to, from, elements.count,
		     elements.type, elements.reduction(op), nullptr, root);
}

C_Status reduce_scatter(void *from, void *to, size_t count, C_DataType type, C_CCLReduceOp op,
			C_CCLComm comm, C_Stream stream)
{
	Elements elements(count, type);

	return queue("paddle::xccl_reduce_scatter", vaccel_reduce_scatter, comm, stream, to, from,
		     elements.count, elements.type, elements.reduction(op), nullptr);
}

C_Status broadcast(void *buffer, size_t count, C_DataType type, size_t root, C_CCLComm comm,
		   C_Stream stream)
{
	Elements elements(count, type);

	return queue("paddle::xccl_broadcast", vaccel_broadcast, comm, stream, buffer, buffer,
		     elements.count, elements.type, root);
}

C_Status all_gather(void *from, void *to, size_t count, C_DataType type, C_CCLComm comm,
		    C_Stream stream)
{
	Elements elements(count, type);

	return queue("paddle::xccl_all_gather", vaccel_all_gather, comm, stream, to, from,
		     elements.count, elements.type);
}

C_Status send(void *from, size_t count, C_DataType type, size_t peer, C_CCLComm comm,
	      C_Stream stream)
{
	Elements elements(count, type);

	return queue("paddle::xccl_send", vaccel_send, comm, stream, from, elements.count,
		     elements.type, peer);
}

C_Status receive(void *to, size_t count, C_DataType type, size_t peer, C_CCLComm comm,
		 C_Stream stream)
{
	Elements elements(count, type);

	return queue("paddle::xccl_recv", vaccel_receive, comm, stream, to, elements.count,
		     elements.type, peer);
}

template <int (*function)()> C_Status group_hook()
{
	return check(function());
}

/* Each part has an address of its own, so this is a group of sends and receives. */
C_Status all_to_all(const void **from, const size_t *from_counts, const C_DataType *from_types,
		    void **to, const size_t *to_counts, const C_DataType *to_types, size_t,
		    size_t ranks, C_CCLComm comm, C_Stream stream)
{
	auto exchange = [&](vaccel_comm_t members, vaccel_stream_t on) {
		int status = vaccel_group_begin();

		for (int peer = 0; !status && peer < static_cast<int>(ranks); peer++) {
			Elements out(from_counts[peer], from_types[peer]);
			Elements in(to_counts[peer], to_types[peer]);

			status = vaccel_send(members, on, from[peer], out.count, out.type, peer);
			if (!status)
				status = vaccel_receive(members, on, to[peer], in.count, in.type,
							peer);
		}

		int ended = vaccel_group_end();

		return status ? status : ended;
	};

	return queue("paddle::xccl_all_to_all", exchange, comm, stream);
}

} // namespace

void add_collective_hooks(C_DeviceInterface &hooks)
{
	hooks.xccl_get_unique_id_size = get_id_size;
	hooks.xccl_get_unique_id = make_id;
	hooks.xccl_comm_init_rank = create_comm;
	hooks.xccl_destroy_comm = destroy_comm;
	hooks.xccl_get_comm_name = get_comm_name;
	hooks.xccl_all_reduce = all_reduce;
	hooks.xccl_reduce = reduce;
	hooks.xccl_reduce_scatter = reduce_scatter;
	hooks.xccl_broadcast = broadcast;
	hooks.xccl_all_gather = all_gather;
	hooks.xccl_all_to_all = all_to_all;
	hooks.xccl_send = send;
	hooks.xccl_recv = receive;
	hooks.xccl_group_start = group_hook<vaccel_paddle_begin_group>;
	hooks.xccl_group_end = group_hook<vaccel_paddle_end_group>;
}

} // namespace vaccel_paddle
