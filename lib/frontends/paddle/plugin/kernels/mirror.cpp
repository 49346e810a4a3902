// SPDX-License-Identifier: MIT
/* Host copies of the device memory that a CPU kernel works on. */
#include <string_view>

#include "fallback.h"

namespace vaccel_paddle {
namespace {

Memory new_memory(const phi::DeviceContext &context, size_t size)
{
	Tensor bytes;

	bytes.Resize({ static_cast<int64_t>(size) });
	context.Alloc(&bytes, DataType::UINT8);
	return bytes.Holder();
}

char *address_in(const Memory &memory, size_t offset)
{
	return static_cast<char *>(memory->ptr()) + offset;
}

bool is_on_device(const Memory &memory)
{
	return memory->place().GetType() == phi::AllocationType::CUSTOM;
}

/* Internal, because a kernel may be given memory that it only overwrites. */
void transfer(vaccel_stream_t stream, const Memory &to, const Memory &from, size_t offset,
	      size_t size)
{
	if (!size)
		return;

	Internal internal(true);
	Timed timed(stream, Timed::Kind::copy, size);

	check(vaccel_copy_async(stream, address_in(to, offset), address_in(from, offset), size));
}

} // namespace

size_t Mirror::Block::hash(Range range) const
{
	return std::hash<std::string_view>()({ address_in(host, range.first), range.second });
}

/* An output's shape may be unknown, or too large for the memory that it had before. */
Mirror::Range Mirror::range_of(const Tensor &tensor)
{
	size_t size = tensor.Holder()->ptr() ? tensor.Holder()->size() : 0;

	if (tensor.numel() <= 0 || tensor.offset() > size)
		return { 0, 0 };
	if (tensor.strides() != phi::DenseTensorMeta::calc_strides(tensor.dims()))
		return { 0, size };
	return { tensor.offset(),
		 std::min(tensor.numel() * phi::SizeOf(tensor.dtype()), size - tensor.offset()) };
}

/* The block of which @memory is one side. Allocates the other side if there is none yet. */
Mirror::Block *Mirror::block_of(const Memory &memory)
{
	if (auto found = index_.find(memory); found != index_.end())
		return found->second;

	Block &block = blocks_.emplace_back();
	size_t size = memory->ptr() ? memory->size() : 0;

	if (is_on_device(memory)) {
		block.device = memory;
		block.host = new_memory(cpu_, size);
	} else {
		block.device = new_memory(device_, size);
		block.host = memory;
		block.written.insert({ 0, size });
	}
	return index_[block.device] = index_[block.host] = &block;
}

vaccel_stream_t Mirror::stream_for(const Block &block) const
{
	const phi::Place &place = block.device->place();

	return handle(place == device_.GetPlace() ? device_.stream() :
						    current_stream(place.GetDeviceId()));
}

void Mirror::to_host(const std::set<Tensor *> &tensors, const std::set<Tensor *> &outputs)
{
	for (Tensor *tensor : tensors) {
		if (tensor->Holder() && is_on_device(tensor->Holder())) {
			Block *block = block_of(tensor->Holder());

			block->read[range_of(*tensor)] = 0;
			set_memory(tensor, block->host);
		}
		if (outputs.count(tensor))
			given_[tensor] = tensor->Holder();
	}
	for (Block &block : blocks_) {
		for (auto &[range, hash] : block.read)
			transfer(stream_for(block), block.host, block.device, range.first,
				 range.second);
		for (auto &[range, hash] : block.read)
			hash = block.hash(range);
	}
}

void Mirror::to_device(const std::set<Tensor *> &outputs)
{
	for (Tensor *output : outputs) {
		const Memory memory = output->Holder();

		if (!memory)
			continue;

		Block *block = block_of(memory);

		/* In other memory, the output is new and uploaded whole, or is a view of an input. */
		if (memory == given_[output])
			block->written.insert(range_of(*output));
		set_memory(output, block->device);
	}

	std::set<vaccel_stream_t> streams;

	for (Block &block : blocks_) {
		for (auto &[range, hash] : block.read)
			if (!block.written.count(range) && block.hash(range) != hash)
				block.written.insert(range);
		for (auto [offset, size] : block.written)
			transfer(stream_for(block), block.device, block.host, offset, size);
		streams.insert(stream_for(block));
	}
	for (vaccel_stream_t stream : streams)
		check(vaccel_stream_synchronize(stream, VACCEL_FOREVER));
}

} // namespace vaccel_paddle
