// SPDX-License-Identifier: MIT
/* The arithmetic of a reduction, on one message from each rank, in the order of the ranks. */
#include "comm.h"

/* The scratch memory, in slots: this rank's scaled input, and a sum of twice its width. */
#define SCALED_SLOTS 1
#define SUM_SLOTS 2

static bool is_float8(unsigned int type)
{
	return type >= VACCEL_COMM_TYPE_F8_E4M3;
}

int vcl_reduce_prepare(struct vcl_comm *comm, const struct vcl_call *call)
{
	if (is_float8(call->header.signature.type))
		return vcl_float8_prepare(comm);
	if (comm->scratch)
		return 0;
	return vrt_pinned_create(comm->context, (SCALED_SLOTS + SUM_SLOTS) * comm->slot_size,
				 &comm->scratch);
}

void vcl_scale(struct vcl_comm *comm, const struct vcl_call *call, void *dst, const void *src,
	       size_t size)
{
	const unsigned int type = call->header.signature.type;
	const size_t count = size / vcl_type_size(type);

	if (call->factor.type && size) {
		const struct vaccel_tensor y = vcl_vector(dst, type, count);
		const struct vaccel_tensor x = vcl_vector(src, type, count);

		vcl_device_op(comm, VACCEL_OP_BINARY, VACCEL_BINARY_MUL, &y, &x, &call->factor);
	} else {
		vcl_device_copy(comm, dst, src, size);
	}
}

static enum vaccel_binary_fn function_of(const struct vcl_signature *signature)
{
	const bool is_bool = signature->type == VACCEL_TYPE_BOOL;

	switch (signature->op) {
	case VACCEL_COMM_PROD:
		return is_bool ? VACCEL_BINARY_AND : VACCEL_BINARY_MUL;
	case VACCEL_COMM_MAX:
		return is_bool ? VACCEL_BINARY_OR : VACCEL_BINARY_MAX;
	case VACCEL_COMM_MIN:
		return is_bool ? VACCEL_BINARY_AND : VACCEL_BINARY_MIN;
	default:
		return is_bool ? VACCEL_BINARY_OR : VACCEL_BINARY_ADD;
	}
}

/* An 8-bit float is widened: rank 0's into the sum itself, and the others' beside that. */
static struct vaccel_tensor input_of(struct vcl_comm *comm, int rank, const void *own,
				     unsigned int type, size_t count)
{
	const struct vcl_link *link = &comm->links[rank];
	const void *addr = own;
	struct vaccel_tensor wide;

	if (rank != comm->rank)
		addr = link->in_slots +
		       vcl_slot_offset(comm, VCL_COLLECTIVES, link->read[VCL_COLLECTIVES]);
	if (!is_float8(type))
		return vcl_vector(addr, type, count);
	wide = vcl_float8_temporary(comm, rank > 0, count);
	vcl_float8_widen(comm, type, &wide, addr);
	return wide;
}

static struct vaccel_tensor running_sum(struct vcl_comm *comm, unsigned int type, size_t count)
{
	if (is_float8(type))
		return vcl_float8_temporary(comm, 0, count);
	if (type == VACCEL_TYPE_F16 || type == VACCEL_TYPE_BF16)
		type = VACCEL_TYPE_F32;
	return vcl_vector(comm->scratch->data + SCALED_SLOTS * comm->slot_size, type, count);
}

void vcl_reduce(struct vcl_comm *comm, const struct vcl_call *call, void *dst, const void *own,
		size_t size)
{
	const struct vcl_signature *signature = &call->header.signature;
	const unsigned int type = signature->type;
	const size_t count = size / vcl_type_size(type);
	const bool divides = signature->op == VACCEL_COMM_AVG;
	struct vaccel_tensor sum, result, left;

	if (comm->ranks == 1 || !size) {
		vcl_scale(comm, call, dst, own, size);
		return;
	}
	if (call->factor.type) {
		vcl_scale(comm, call, comm->scratch->data, own, size);
		own = comm->scratch->data;
	}
	sum = running_sum(comm, type, count);
	result = is_float8(type) ? sum : vcl_vector(dst, type, count);
	left = input_of(comm, 0, own, type, count);
	for (int rank = 1; rank < comm->ranks; rank++) {
		const struct vaccel_tensor right = input_of(comm, rank, own, type, count);
		const bool is_last = rank == comm->ranks - 1 && !divides;

		vcl_device_op(comm, VACCEL_OP_BINARY, function_of(signature),
			      is_last ? &result : &sum, &left, &right);
		left = sum;
	}
	if (divides) {
		/* The count of ranks may not fit in a narrow integer type. */
		const struct vaccel_tensor ranks = vaccel_scalar_int(
			vaccel_type_size(sum.type) < sizeof(int32_t) ? VACCEL_TYPE_I32 : sum.type,
			comm->ranks);

		vcl_device_op(comm, VACCEL_OP_BINARY, VACCEL_BINARY_DIV, &result, &sum, &ranks);
	}
	if (is_float8(type))
		vcl_float8_narrow(comm, type, dst, &sum);
}
