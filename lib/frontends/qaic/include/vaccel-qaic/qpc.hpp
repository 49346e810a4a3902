/* SPDX-License-Identifier: MIT */
/* Models, and the buffers of their inputs and outputs. */
#ifndef VACCEL_QAIC_QPC_HPP
#define VACCEL_QAIC_QPC_HPP

#include <vaccel/compiled.h>

#include "context.hpp"

namespace qaic::rt {

/* An input or an output. Its size is in bytes, with every open dimension 1. */
struct BufferMapping {
	std::string bufferName;
	uint32_t index = 0;
	QAicBufferIoTypeEnum ioType = BUFFER_IO_TYPE_INVAL;
	uint32_t size = 0;
	bool isPartialBufferAllowed = false;
	QAicBufferDataTypeEnum dataType = BUFFER_DATA_TYPE_INVAL;
};

using BufferMappings = std::vector<BufferMapping>;

class Qpc;
using shQpc = std::shared_ptr<Qpc>;

class Qpc {
public:
	/* A directory that holds one .onnx file, or such a file itself. */
	static shQpc Factory(const std::string &basePath, const std::string &filename = "")
	{
		return narrowed(open(filename.empty() ? basePath : basePath + "/" + filename));
	}

	static shQpc Factory(const uint8_t *buffer, size_t size)
	{
		shQpc qpc(new Qpc);

		detail::require(vaccel_model_open_memory(buffer, size, 0, &qpc->model_.handle),
				"Qpc");
		qpc->describe();
		return narrowed(qpc);
	}

	/* The inputs and then the outputs. */
	const BufferMappings &getBufferMappings() const
	{
		return mappings_;
	}

	const BufferMappings &getBufferMappingsDma() const
	{
		return mappings_;
	}

private:
	friend class InferenceHandle;
	friend class InferenceSet;
	friend struct detail::Python;

	Qpc() = default;

	static shQpc open(const std::string &path)
	{
		shQpc qpc(new Qpc);

		detail::require(vaccel_model_open_compiled(path.c_str(), &qpc->model_.handle),
				"Qpc");
		qpc->describe();
		return qpc;
	}

	/* In C++, unlike Python, a BufferMapping's size has 32 bits. */
	static shQpc narrowed(shQpc qpc)
	{
		for (const BufferMapping &mapping : qpc->mappings_)
			if (qpc->sizes_[mapping.index] != mapping.size)
				throw std::runtime_error("Qpc: " + mapping.bufferName +
							 " does not fit a BufferMapping's size");
		return qpc;
	}

	static QAicBufferDataTypeEnum dataTypeOf(uint32_t type)
	{
		switch (type) {
		case VACCEL_TYPE_F32:
			return BUFFER_DATA_TYPE_FLOAT;
		case VACCEL_TYPE_F16:
			return BUFFER_DATA_TYPE_FLOAT16;
		case VACCEL_TYPE_U8:
			return BUFFER_DATA_TYPE_UINT8;
		case VACCEL_TYPE_I16:
			return BUFFER_DATA_TYPE_INT16Q;
		case VACCEL_TYPE_I32:
			return BUFFER_DATA_TYPE_INT32I;
		case VACCEL_TYPE_I64:
			return BUFFER_DATA_TYPE_INT64I;
		case VACCEL_TYPE_I8:
		case VACCEL_TYPE_BOOL:
			return BUFFER_DATA_TYPE_INT8;
		default:
			return BUFFER_DATA_TYPE_INVAL;
		}
	}

	/* Only a plan knows the sizes that the file leaves open. */
	void describe()
	{
		auto info = detail::sized<vaccel_model_info>();
		detail::Owned<vaccel_plan_destroy> plan;

		detail::require(vaccel_model_get_info(model_.handle, &info), "Qpc");
		inputs_ = info.inputs;
		for (uint32_t i = 0; i < info.inputs + info.outputs; i++) {
			bool input = i < info.inputs;
			auto kind = input ? VACCEL_PORT_INPUT : VACCEL_PORT_OUTPUT;
			uint32_t index = input ? i : i - info.inputs;
			auto port = detail::sized<vaccel_port_info>();
			int err = vaccel_model_get_port(model_.handle, kind, index, &port);

			if (!err && !port.bytes && !plan.handle)
				err = vaccel_plan_create(model_.handle, VACCEL_CURRENT, nullptr, 0,
							 &plan.handle);
			if (!err && !port.bytes)
				err = vaccel_plan_get_port(plan.handle, kind, index, &port);
			detail::require(err, "Qpc");
			sizes_.push_back(port.bytes);
			mappings_.push_back({ port.name, i,
					      input ? BUFFER_IO_TYPE_INPUT : BUFFER_IO_TYPE_OUTPUT,
					      static_cast<uint32_t>(port.bytes), false,
					      dataTypeOf(port.type) });
		}
	}

	detail::Owned<vaccel_model_close> model_;
	BufferMappings mappings_;
	std::vector<uint64_t> sizes_;
	size_t inputs_ = 0;
};

class InferenceVector;
using shInferenceVector = std::shared_ptr<InferenceVector>;

/* The inputs and then the outputs of one inference. They start as zeros that it owns. */
class InferenceVector {
public:
	static shInferenceVector Factory(const BufferMappings &mappings)
	{
		shInferenceVector vector(new InferenceVector);

		for (const auto &mapping : mappings)
			vector->buffers_.push_back(
				{ mapping.size,
				  vector->memory_.emplace_back(mapping.size).data() });
		return vector;
	}

	static shInferenceVector Factory(const shQpc &qpc)
	{
		return Factory(qpc->getBufferMappings());
	}

	std::vector<QBuffer> &getVector()
	{
		return buffers_;
	}

	QStatus setBuffers(const std::vector<QBuffer> &buffers)
	{
		if (buffers.size() != buffers_.size())
			return QS_INVAL;
		buffers_ = buffers;
		return QS_SUCCESS;
	}

private:
	InferenceVector() = default;

	std::vector<std::vector<uint8_t>> memory_;
	std::vector<QBuffer> buffers_;
};

} // namespace qaic::rt

#endif
