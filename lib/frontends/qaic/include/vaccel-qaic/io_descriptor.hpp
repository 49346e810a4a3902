/* SPDX-License-Identifier: MIT */
/* Writes the protocol buffer IoDesc. QAicApi_pb2.py has its fields and their numbers. */
#ifndef VACCEL_QAIC_IO_DESCRIPTOR_HPP
#define VACCEL_QAIC_IO_DESCRIPTOR_HPP

#include <vaccel/model.h>

#include "mappings.hpp"

namespace qaic::rt::detail {

/* The type and shape of each input and then each output, in one specialization. */
using Shapes = std::vector<vaccel_array>;

inline std::string varint(uint64_t value)
{
	std::string bytes;

	for (; value > 0x7f; value >>= 7)
		bytes += static_cast<char>(value | 0x80);
	return bytes + static_cast<char>(value);
}

inline std::string field(unsigned int number, uint64_t value)
{
	return varint(number << 3) + varint(value);
}

inline std::string field(unsigned int number, const std::string &bytes)
{
	return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

/* A bufferIoDataTypeEnum, or -1. Programs know unsigned bytes only as UINT8_Q_TYPE. */
inline int descriptorTypeOf(uint32_t type)
{
	constexpr std::pair<uint32_t, int> types[] = {
		{ VACCEL_TYPE_F32, 0 },	  { VACCEL_TYPE_F16, 1 },  { VACCEL_TYPE_U8, 3 },
		{ VACCEL_TYPE_I16, 4 },	  { VACCEL_TYPE_I32, 6 },  { VACCEL_TYPE_I64, 7 },
		{ VACCEL_TYPE_I8, 8 },	  { VACCEL_TYPE_BOOL, 8 }, { VACCEL_TYPE_F64, 10 },
		{ VACCEL_TYPE_BF16, 11 },
	};

	for (const auto &[ours, theirs] : types)
		if (ours == type)
			return theirs;
	return -1;
}

/* The fields that IoShape and IoBinding share. */
inline std::string shapeFields(const vaccel_array &array)
{
	std::string bytes = field(1, descriptorTypeOf(array.type));

	for (uint32_t axis = 0; axis < array.rank; axis++)
		bytes += field(2, array.dims[axis]);
	return bytes;
}

/* With one set of shapes there is no choice, and so no list of allowed shapes. */
inline std::string ioDescriptor(const BufferMappings &mappings, const std::vector<Shapes> &shapes)
{
	std::string bindings, allowed;

	for (const BufferMapping &each : mappings) {
		const vaccel_array &array = shapes[0][each.index];

		if (descriptorTypeOf(array.type) < 0)
			return {};
		bindings += field(2, shapeFields(array) + field(3, each.bufferName) +
					     field(4, each.index) + field(5, array.bytes) +
					     field(6, each.ioType == BUFFER_IO_TYPE_OUTPUT) +
					     field(7, each.isPartialBufferAllowed));
	}
	for (size_t i = 0; shapes.size() > 1 && i < shapes.size(); i++) {
		std::string list;

		for (const vaccel_array &array : shapes[i])
			list += field(1, shapeFields(array));
		allowed += field(2, list);
	}
	return field(1, field(1, "default") + bindings) + allowed;
}

} // namespace qaic::rt::detail

#endif
