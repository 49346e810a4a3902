// SPDX-License-Identifier: MIT
/* The collectives' public functions: each checks its arguments, and makes a &struct vcl_call. */
#include <stdlib.h>

#include "comm.h"

/**
 * struct request - the arguments of any call
 * @signature: with the count of one part.
 * @dst: as given.
 * @src: as given.
 * @factor: or NULL.
 * @counts: of an all-to-all with unequal parts: the destination's, and the source's.
 * @offsets: likewise, each NULL if the parts follow each other.
 */
struct request {
	struct vcl_signature signature;
	void *dst;
	const void *src;
	const struct vaccel_tensor *factor;
	const size_t *counts[2];
	const size_t *offsets[2];
};

size_t vcl_type_size(unsigned int type)
{
	if (type == VACCEL_COMM_TYPE_F8_E4M3 || type == VACCEL_COMM_TYPE_F8_E5M2)
		return 1;
	return vaccel_type_size(type);
}

const char *vcl_type_name(unsigned int type)
{
	if (type == VACCEL_COMM_TYPE_F8_E4M3)
		return "float8_e4m3";
	return type == VACCEL_COMM_TYPE_F8_E5M2 ? "float8_e5m2" : vaccel_type_name(type);
}

const char *vcl_kind_name(unsigned int kind)
{
	static const char *const names[VCL_KINDS] = {
		[VCL_ALL_REDUCE] = "all_reduce",
		[VCL_REDUCE] = "reduce",
		[VCL_REDUCE_SCATTER] = "reduce_scatter",
		[VCL_BROADCAST] = "broadcast",
		[VCL_ALL_GATHER] = "all_gather",
		[VCL_ALL_TO_ALL] = "all_to_all",
		[VCL_SPLIT] = "split",
		[VCL_SEND] = "send",
		[VCL_RECEIVE] = "receive",
	};

	return names[kind % VCL_KINDS];
}

static void release_call(struct vrt_object *object)
{
	struct vcl_call *call = (struct vcl_call *)object;

	/* A loop, since a group may be longer than the stack is deep. */
	while (call) {
		struct vcl_call *next = call->next;

		vrt_put(call->stream);
		vrt_put(call->comm);
		free(call);
		call = next;
	}
}

/* @count elements, @times over, that start @offset elements after @base. */
static int make_range(struct vcl_range *range, const void *base, size_t offset, size_t count,
		      size_t times, size_t element)
{
	const size_t most = VACCEL_ADDR_MASK / element / times;

	if (!count)
		return 0;
	if (count > most || offset > most)
		return vrt_fail(-EFAULT, "%zu elements at offset %zu fit in no memory", count,
				offset);
	if (!base)
		return vrt_fail(-EINVAL, "a pointer to %zu elements is NULL", count * times);
	if ((uintptr_t)base % element)
		return vrt_fail(-EINVAL, "%p is not aligned to its elements of %zu bytes", base,
				element);
	*range = (struct vcl_range){ (char *)base + offset * element, count * times * element };
	return 0;
}

static bool overlap(struct vcl_range a, struct vcl_range b)
{
	return a.size && b.size && a.addr < b.addr + b.size && b.addr < a.addr + a.size;
}

static int refuse_overlap(void)
{
	return vrt_fail(-EINVAL, "the source and the destination overlap, but not as they must to "
				 "work in place");
}

static int set_parts(struct vcl_call *call, const struct request *request, size_t element)
{
	const int ranks = call->comm->ranks;
	const struct vcl_range *dst = call->parts, *src = call->parts + ranks;

	for (int side = 0; side < 2; side++) {
		size_t next = 0;

		for (int rank = 0; rank < ranks; rank++) {
			size_t count = request->counts[side] ? request->counts[side][rank] :
							       request->signature.count;

			VRT_TRY(make_range(&call->parts[side * ranks + rank],
					   side ? request->src : request->dst,
					   request->offsets[side] ? request->offsets[side][rank] :
								    next,
					   count, 1, element));
			next += count;
		}
	}
	if (dst[call->comm->rank].size != src[call->comm->rank].size)
		return vrt_fail(-EINVAL, "rank %d sends itself %zu elements, but receives %zu",
				call->comm->rank, src[call->comm->rank].size / element,
				dst[call->comm->rank].size / element);
	for (int i = 0; i < ranks; i++) {
		for (int j = 0; j < ranks; j++) {
			if (overlap(dst[i], src[j]) && (i != j || dst[i].addr != src[j].addr))
				return refuse_overlap();
			if (i < j && overlap(dst[i], dst[j]))
				return vrt_fail(-EINVAL, "parts %d and %d of the result overlap", i,
						j);
		}
	}
	return 0;
}

static int set_ranges(struct vcl_call *call, const struct request *request, size_t element)
{
	const struct vcl_signature *signature = &request->signature;
	const struct vcl_comm *comm = call->comm;
	const unsigned int kind = signature->kind;
	const bool gathers = kind == VCL_ALL_GATHER || kind == VCL_SPLIT;
	const bool is_root = signature->root == comm->rank;
	const struct vcl_range *whole = gathers ? &call->dst : &call->src;
	const struct vcl_range *part = gathers ? &call->src : &call->dst;

	if (kind == VCL_ALL_TO_ALL)
		return set_parts(call, request, element);
	if (kind != VCL_SEND && (kind != VCL_REDUCE || is_root))
		VRT_TRY(make_range(&call->dst, request->dst, 0, signature->count,
				   gathers ? comm->ranks : 1, element));
	if (kind != VCL_RECEIVE && (kind != VCL_BROADCAST || is_root))
		VRT_TRY(make_range(&call->src, request->src, 0, signature->count,
				   kind == VCL_REDUCE_SCATTER ? comm->ranks : 1, element));
	if (overlap(*whole, *part) &&
	    part->addr != whole->addr + (whole->size > part->size ? comm->rank * part->size : 0))
		return refuse_overlap();
	return 0;
}

static int set_reduction(struct vcl_call *call, const struct vaccel_tensor *factor)
{
	const struct vcl_signature *signature = &call->header.signature;
	const bool is_bool = signature->type == VACCEL_TYPE_BOOL;

	if (signature->op > VACCEL_COMM_AVG)
		return vrt_fail(-EINVAL, "there is no reduction %u", signature->op);
	if (is_bool && signature->op == VACCEL_COMM_AVG)
		return vrt_fail(-EINVAL, "booleans have no average");
	if (factor) {
		if (signature->op != VACCEL_COMM_SUM || is_bool ||
		    !vaccel_type_size(signature->type))
			return vrt_fail(-EINVAL,
					"only a sum takes a factor, and none of booleans or "
					"8-bit floats");
		if (!vaccel_type_size(factor->type) || factor->rank > VACCEL_MAX_RANK ||
		    factor->flags & ~VACCEL_TENSOR_IMMEDIATE ||
		    vaccel_tensor_elements(factor) != 1 ||
		    (!factor->flags && factor->addr % vaccel_type_size(factor->type)))
			return vrt_fail(-EINVAL, "the factor is no aligned tensor of one element");
		call->factor = (struct vaccel_tensor){ .addr = factor->addr,
						       .type = factor->type,
						       .flags = factor->flags };
	}
	return vcl_reduce_prepare(call->comm, call);
}

static int make_call(struct vcl_comm *comm, struct vrt_stream *stream,
		     const struct request *request)
{
	const struct vcl_signature *signature = &request->signature;
	const size_t parts = signature->kind == VCL_ALL_TO_ALL ? 2 * comm->ranks : 0;
	const size_t element = vcl_type_size(signature->type);
	VRT_AUTO struct vcl_call *call = NULL;

	if (!element)
		return vrt_fail(-EINVAL, "there is no type %u", signature->type);
	if (signature->root < 0 || signature->root >= comm->ranks)
		return vrt_fail(-EINVAL, "there is no rank %d among %d", signature->root,
				comm->ranks);
	if (stream->context->device != comm->context->device)
		return vrt_fail(-EINVAL, "%s is on device %d, but the stream is on device %d",
				comm->timeline->name, comm->context->device,
				stream->context->device);
	VRT_TRY(vcl_status(comm));
	call = vrt_new(sizeof(*call) + parts * sizeof(*call->parts), release_call);
	if (!call)
		return -ENOMEM;
	call->comm = vrt_get(comm);
	call->stream = vrt_get(stream);
	call->header.signature = *signature;
	VRT_TRY(set_ranges(call, request, element));
	if (vcl_is_reduction(signature->kind))
		VRT_TRY(set_reduction(call, request->factor));
	VRT_NOTIFY(locate, &call->header.site);
	call->header.has_site = call->header.site.place.file[0] != '\0';
	return vcl_submit(call);
}

static int call_on(vaccel_comm_t comm_handle, vaccel_stream_t stream_handle,
		   const struct request *request)
{
	VRT_AUTO struct vcl_comm *comm = NULL;
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_TRY(vcl_comm_get(comm_handle, &comm));
	VRT_TRY(vrt_stream_get(stream_handle, &stream));
	return make_call(comm, stream, request);
}

#define REQUEST(...) (&(const struct request){ .signature = __VA_ARGS__ })

int vcl_gather_for_split(struct vcl_comm *comm, struct vrt_stream *stream, char *parts, size_t size)
{
	return make_call(comm, stream,
			 REQUEST({ VCL_SPLIT, VACCEL_TYPE_U8, 0, 0, size }, parts,
				 parts + comm->rank * size));
}

int vaccel_all_reduce(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		      size_t count, unsigned int type, enum vaccel_comm_op op,
		      const struct vaccel_tensor *factor)
{
	VRT_CALL();
	return call_on(comm, stream,
		       REQUEST({ VCL_ALL_REDUCE, type, op, 0, count }, dst, src, factor));
}

int vaccel_reduce(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		  size_t count, unsigned int type, enum vaccel_comm_op op,
		  const struct vaccel_tensor *factor, int root)
{
	VRT_CALL();
	return call_on(comm, stream,
		       REQUEST({ VCL_REDUCE, type, op, root, count }, dst, src, factor));
}

int vaccel_reduce_scatter(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
			  size_t count, unsigned int type, enum vaccel_comm_op op,
			  const struct vaccel_tensor *factor)
{
	VRT_CALL();
	return call_on(comm, stream,
		       REQUEST({ VCL_REDUCE_SCATTER, type, op, 0, count }, dst, src, factor));
}

int vaccel_broadcast(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		     size_t count, unsigned int type, int root)
{
	VRT_CALL();
	return call_on(comm, stream, REQUEST({ VCL_BROADCAST, type, 0, root, count }, dst, src));
}

int vaccel_all_gather(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		      size_t count, unsigned int type)
{
	VRT_CALL();
	return call_on(comm, stream, REQUEST({ VCL_ALL_GATHER, type, 0, 0, count }, dst, src));
}

int vaccel_all_to_all(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		      size_t count, unsigned int type)
{
	VRT_CALL();
	return call_on(comm, stream, REQUEST({ VCL_ALL_TO_ALL, type, 0, 0, count }, dst, src));
}

int vaccel_all_to_all_v(vaccel_comm_t comm, vaccel_stream_t stream, void *dst,
			const size_t *dst_counts, const size_t *dst_offsets, const void *src,
			const size_t *src_counts, const size_t *src_offsets, unsigned int type)
{
	VRT_CALL();
	VRT_NEED(dst_counts);
	VRT_NEED(src_counts);
	return call_on(comm, stream,
		       REQUEST({ VCL_ALL_TO_ALL, type, 0, 0, 0 }, dst, src,
			       .counts = { dst_counts, src_counts },
			       .offsets = { dst_offsets, src_offsets }));
}

int vaccel_send(vaccel_comm_t comm, vaccel_stream_t stream, const void *src, size_t count,
		unsigned int type, int peer)
{
	VRT_CALL();
	return call_on(comm, stream, REQUEST({ VCL_SEND, type, 0, peer, count }, .src = src));
}

int vaccel_receive(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, size_t count,
		   unsigned int type, int peer)
{
	VRT_CALL();
	return call_on(comm, stream, REQUEST({ VCL_RECEIVE, type, 0, peer, count }, dst));
}
