// SPDX-License-Identifier: MIT
/* 8-bit floats. The device has no such type, so it converts them by looking them up in tables. */
#include <math.h>
#include <string.h>

#include "comm.h"

#define CODES 256
#define SIGN 0x80
#define NAN_CODE 0x7f
#define HALVES 65536

/**
 * struct format - one of the two types
 * @mantissa_bits: how many there are.
 * @bias: of the exponent.
 * @largest: the code of the largest finite value.
 * @has_infinity: the code after that is infinity. Any others above it are NaN.
 */
static const struct format {
	int mantissa_bits;
	int bias;
	unsigned int largest;
	bool has_infinity;
} formats[] = {
	{ 3, 7, 0x7e, false },
	{ 2, 15, 0x7b, true },
};

/* A format's values by code, and its codes by the upper half of a float32. */
struct tables {
	float values[CODES];
	uint8_t codes[HALVES];
};

/* After the tables come two temporaries of float32, and one of 16-bit indices. */
#define TEMPORARIES_OFFSET (ARRAY_SIZE(formats) * sizeof(struct tables))

static float value_of(const struct format *format, unsigned int code)
{
	const int one = 1 << format->mantissa_bits;
	const int exponent = (int)code / one, mantissa = (int)code % one;

	if (code > format->largest)
		return format->has_infinity && code == format->largest + 1 ? INFINITY : NAN;
	return ldexpf((float)(exponent ? one + mantissa : mantissa),
		      max(exponent, 1) - format->bias - format->mantissa_bits);
}

/* Round to the nearest value, ties to the even code, and saturate. */
static void fill_tables(struct tables *tables, const struct format *format)
{
	unsigned int code = 0;

	for (unsigned int i = 0; i < SIGN; i++) {
		tables->values[i] = value_of(format, i);
		tables->values[SIGN | i] = -tables->values[i];
	}
	for (uint32_t half = 0; half < HALVES / 2; half++) {
		const uint32_t bits = half << 16;
		float value;

		memcpy(&value, &bits, sizeof(value));
		if (code < format->largest) {
			float middle = (tables->values[code] + tables->values[code + 1]) / 2;

			code += value > middle || (value == middle && code % 2);
		}
		tables->codes[half] = isnan(value) ? NAN_CODE : code;
		tables->codes[HALVES / 2 + half] = SIGN | tables->codes[half];
	}
}

int vcl_float8_prepare(struct vcl_comm *comm)
{
	const size_t element = 2 * sizeof(float) + sizeof(uint16_t);

	if (comm->float8)
		return 0;
	VRT_TRY(vrt_pinned_create(comm->context, TEMPORARIES_OFFSET + element * comm->slot_size,
				  &comm->float8));
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		fill_tables((struct tables *)comm->float8->data + i, &formats[i]);
	return 0;
}

static const struct tables *tables_of(const struct vcl_comm *comm, unsigned int type)
{
	return (const struct tables *)comm->float8->data + (type - VACCEL_COMM_TYPE_F8_E4M3);
}

struct vaccel_tensor vcl_float8_temporary(struct vcl_comm *comm, unsigned int which, size_t count)
{
	const char *first = comm->float8->data + TEMPORARIES_OFFSET;

	return vcl_vector(first + which * sizeof(float) * comm->slot_size, VACCEL_TYPE_F32, count);
}

void vcl_float8_widen(struct vcl_comm *comm, unsigned int type, const struct vaccel_tensor *y,
		      const void *src)
{
	const struct vaccel_tensor codes = vcl_vector(src, VACCEL_TYPE_U8, y->dims[0]);
	const struct vaccel_tensor table = vcl_vector(tables_of(comm, type)->values,
						      VACCEL_TYPE_F32, CODES);

	vcl_device_op(comm, VACCEL_OP_GATHER, 0, y, &table, &codes);
}

/*
 * The index is a value's upper half, made odd if its lower half is not zero. That keeps a value
 * near a tie on its own side of it.
 */
void vcl_float8_narrow(struct vcl_comm *comm, unsigned int type, void *dst,
		       const struct vaccel_tensor *x)
{
	const struct vaccel_tensor one = vaccel_scalar_int(VACCEL_TYPE_U16, 1);
	const struct vaccel_tensor y = vcl_vector(dst, VACCEL_TYPE_U8, x->dims[0]);
	const struct vaccel_tensor table = vcl_vector(tables_of(comm, type)->codes, VACCEL_TYPE_U8,
						      HALVES);
	struct vaccel_tensor index = vcl_float8_temporary(comm, 2, x->dims[0]), lower = *x, upper;

	index.type = lower.type = VACCEL_TYPE_U16;
	lower.strides[0] = 2;
	upper = lower;
	upper.addr += sizeof(uint16_t);
	vcl_device_op(comm, VACCEL_OP_BINARY, VACCEL_BINARY_MIN, &index, &lower, &one);
	vcl_device_op(comm, VACCEL_OP_BINARY, VACCEL_BINARY_BIT_OR, &index, &index, &upper);
	vcl_device_op(comm, VACCEL_OP_GATHER, 0, &y, &table, &index);
}
