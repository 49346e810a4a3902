/* SPDX-License-Identifier: MIT */
/* Models, and the buffers of their inputs and outputs. */
#ifndef VACCEL_QAIC_QPC_HPP
#define VACCEL_QAIC_QPC_HPP

#include <algorithm>
#include <list>

#include <vaccel/compiled.h>
#include <vaccel/inference.h>

#include "context.hpp"
#include "io_descriptor.hpp"
#include "specializations.hpp"

namespace qaic::rt {

namespace detail {

inline bool skips(const BufferDimensions &dimensions)
{
	return dimensions.second.size() == 1 && !dimensions.second[0];
}

inline uint64_t bytesOf(const BufferDimensions &dimensions)
{
	uint64_t bytes = dimensions.first;

	for (uint32_t size : dimensions.second)
		if (__builtin_mul_overflow(bytes, size, &bytes))
			return UINT64_MAX;
	return bytes;
}

} // namespace detail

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
		qpc->describe({});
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

	const BufferMappingsV2 &getBufferMappingsV2() const
	{
		return mappingsV2_;
	}

	/* A serialized IoDesc, which lasts as long as the QPC. */
	QStatus getIoDescriptor(QData *ioDesc)
	{
		if (!ioDesc)
			return QS_INVAL;
		*ioDesc = { descriptor_.size(), reinterpret_cast<uint8_t *>(descriptor_.data()) };
		return descriptor_.empty() ? QS_UNSUPPORTED : QS_SUCCESS;
	}

private:
	friend class Program;
	friend class InferenceHandle;
	friend class InferenceSet;
	friend struct detail::Python;

	Qpc() = default;

	static shQpc open(const std::string &path, const detail::Symbols &symbols = {})
	{
		shQpc qpc(new Qpc);

		detail::require(vaccel_model_open_compiled(path.c_str(), &qpc->model_.handle),
				"Qpc");
		qpc->describe(symbols.empty() ? detail::findSpecializations(path) :
						std::vector<detail::Symbols>{ symbols });
		return qpc;
	}

	/* In C++, unlike Python, a BufferMapping's size has 32 bits. */
	static shQpc narrowed(shQpc qpc)
	{
		for (const BufferMapping &mapping : qpc->mappings_)
			if (qpc->shapes_[0][mapping.index].bytes != mapping.size)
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

	using Plan = detail::Owned<vaccel_plan_destroy>;

	/* Only a plan knows the shapes of outputs that the file leaves open. */
	detail::Shapes shapesFor(const detail::Symbols &symbols, Plan &plan) const
	{
		detail::Shapes shapes;

		for (vaccel_port_info port : ports_) {
			size_t index = shapes.size();
			vaccel_array array{};

			if (index >= inputs_ && !port.bytes) {
				if (!plan.handle)
					detail::require(vaccel_plan_create(model_.handle,
									   VACCEL_CURRENT,
									   shapes.data(), inputs_,
									   &plan.handle),
							"Qpc");
				detail::require(vaccel_plan_get_port(plan.handle,
								     VACCEL_PORT_OUTPUT,
								     index - inputs_, &port),
						"Qpc");
			}
			array.type = port.type;
			array.rank = port.rank < 0 ? 1 : port.rank;
			array.bytes = vaccel_type_size(static_cast<vaccel_type>(port.type));
			for (uint32_t axis = 0; axis < array.rank; axis++) {
				array.dims[axis] = port.rank < 0 || port.dims[axis] < 0 ?
							   detail::sizeOf(symbols,
									  port.symbols[axis]) :
							   port.dims[axis];
				if (__builtin_mul_overflow(array.bytes, array.dims[axis],
							   &array.bytes))
					throw std::runtime_error(std::string("Qpc: ") + port.name +
								 " is too large");
			}
			shapes.push_back(array);
		}
		return shapes;
	}

	/* The output NAME_RetainedState is the next inference's input NAME. */
	void pairRetainedState()
	{
		std::map<std::string, uint32_t> inputs;

		for (uint32_t i = 0; i < inputs_; i++)
			for (const char *suffix : { "_RetainedState", "_InternalRetainedState" })
				inputs[mappings_[i].bufferName + suffix] = i;
		for (size_t i = inputs_; i < mappings_.size(); i++) {
			auto found = inputs.find(mappings_[i].bufferName);

			if (found == inputs.end() || ports_[found->second].type != ports_[i].type ||
			    mappings_[found->second].isPartialBufferAllowed)
				continue;
			retained_.push_back({ found->second, static_cast<uint32_t>(i - inputs_) });
			mappings_[found->second].isPartialBufferAllowed = true;
			mappings_[i].isPartialBufferAllowed = true;
		}
	}

	void describe(const std::vector<detail::Symbols> &specializations)
	{
		auto info = detail::sized<vaccel_model_info>();
		/* Plans that exist together share their weights. */
		std::list<Plan> plans;

		detail::require(vaccel_model_get_info(model_.handle, &info), "Qpc");
		inputs_ = info.inputs;
		ports_.resize(inputs_ + info.outputs, detail::sized<vaccel_port_info>());
		for (size_t i = 0; i < ports_.size(); i++)
			detail::require(vaccel_model_get_port(model_.handle,
							      i < inputs_ ? VACCEL_PORT_INPUT :
									    VACCEL_PORT_OUTPUT,
							      i < inputs_ ? i : i - inputs_,
							      &ports_[i]),
					"Qpc");
		specialized_ = !specializations.empty();
		for (const detail::Symbols &symbols : specializations)
			shapes_.push_back(shapesFor(symbols, plans.emplace_back()));
		if (!specialized_)
			shapes_.push_back(shapesFor({}, plans.emplace_back()));
		for (uint32_t i = 0; i < ports_.size(); i++)
			mappings_.push_back(
				{ ports_[i].name, i,
				  i < inputs_ ? BUFFER_IO_TYPE_INPUT : BUFFER_IO_TYPE_OUTPUT,
				  static_cast<uint32_t>(shapes_[0][i].bytes), false,
				  dataTypeOf(ports_[i].type) });
		pairRetainedState();
		for (const BufferMapping &mapping : mappings_)
			mappingsV2_.push_back({ mapping, dimensionsOf(shapes_[0][mapping.index]) });
		descriptor_ = detail::ioDescriptor(mappings_, shapes_);
	}

	static BufferDimensions dimensionsOf(const vaccel_array &array)
	{
		return { static_cast<uint32_t>(
				 vaccel_type_size(static_cast<vaccel_type>(array.type))),
			 std::vector<uint32_t>(array.dims, array.dims + array.rank) };
	}

	/* Whether one specialization has all the inputs that are not skipped. */
	template <class Buffers>
	bool allows(const Buffers &buffers, const std::vector<BufferDimensions> &dimensions) const
	{
		auto matches = [&](const detail::Shapes &shapes) {
			for (size_t i = 0; i < inputs_; i++) {
				bool sized = dimensions.empty() || !shapes[i].rank;

				if (!buffers[i].size || (!sized && detail::skips(dimensions[i])))
					continue;
				if (sized ? buffers[i].size != shapes[i].bytes :
					    dimensions[i] != dimensionsOf(shapes[i]))
					return false;
			}
			return true;
		};

		return !specialized_ || std::any_of(shapes_.begin(), shapes_.end(), matches);
	}

	detail::Owned<vaccel_model_close> model_;
	std::vector<vaccel_port_info> ports_;
	BufferMappings mappings_;
	BufferMappingsV2 mappingsV2_;
	/* One for each specialization. With none, there is one in which open dimensions are 1. */
	std::vector<detail::Shapes> shapes_;
	bool specialized_ = false;
	std::vector<vaccel_retained> retained_;
	std::string descriptor_;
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
