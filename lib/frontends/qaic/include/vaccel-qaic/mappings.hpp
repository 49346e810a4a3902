/* SPDX-License-Identifier: MIT */
/* Descriptions of a model's inputs and outputs. */
#ifndef VACCEL_QAIC_MAPPINGS_HPP
#define VACCEL_QAIC_MAPPINGS_HPP

#include <string>
#include <utility>
#include <vector>

#include "types.hpp"

namespace qaic::rt {

/* An input or an output. Its size is in bytes, in the QPC's first specialization. */
struct BufferMapping {
	std::string bufferName;
	uint32_t index = 0;
	QAicBufferIoTypeEnum ioType = BUFFER_IO_TYPE_INVAL;
	uint32_t size = 0;
	bool isPartialBufferAllowed = false;
	QAicBufferDataTypeEnum dataType = BUFFER_DATA_TYPE_INVAL;
};

using BufferMappings = std::vector<BufferMapping>;

/* An element's size and a shape. The shape {0} skips a buffer. */
using BufferDimensions = std::pair<uint32_t, std::vector<uint32_t>>;

struct BufferMappingV2 : BufferMapping {
	BufferDimensions dimensions;
};

using BufferMappingsV2 = std::vector<BufferMappingV2>;

class BufferIdentifier {
public:
	explicit BufferIdentifier(BufferMapping mapping) : mapping_(std::move(mapping))
	{
	}

	const std::string &getBufferName() const
	{
		return mapping_.bufferName;
	}

	uint32_t getBufferIndex() const
	{
		return mapping_.index;
	}

private:
	BufferMapping mapping_;
};

class BufferIdentifiers {
public:
	explicit BufferIdentifiers(const BufferMappingsV2 &mappings)
	{
		for (const BufferMappingV2 &mapping : mappings) {
			identifiers_.emplace_back(mapping);
			dimensions_.push_back(mapping.dimensions);
		}
	}

	const std::vector<BufferIdentifier> &getBufferIdentifierVec() const
	{
		return identifiers_;
	}

	/* As setBufferDimensions() and setData() take them. */
	const std::vector<BufferDimensions> &getBufferSizeDimensionPair() const
	{
		return dimensions_;
	}

private:
	std::vector<BufferIdentifier> identifiers_;
	std::vector<BufferDimensions> dimensions_;
};

} // namespace qaic::rt

#endif
