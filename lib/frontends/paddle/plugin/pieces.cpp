// SPDX-License-Identifier: MIT
/*
 * Paddle carves tensors out of pools of its own, and tells a plug-in nothing of that. So while the
 * checker is on, each stream's allocator is wrapped in one that tells the checker. Which bytes a
 * tensor gets, and when, is still Paddle's choice.
 */
#include <mutex>

#include <paddle/phi/core/memory/allocation/allocator_facade.h>
#include <paddle/phi/core/memory/allocation/stream_safe_custom_device_allocator.h>
#include <vaccel/check.h>
#include <vaccel/graph.h>

#include "plugin.h"

namespace vaccel_paddle {
namespace {

namespace allocation = paddle::memory::allocation;

/* Of the size that was asked for, so that Paddle neither uses nor copies the padding. */
class Piece : public allocation::Allocation {
public:
	Piece(allocation::AllocationPtr block, size_t size)
		: Allocation(block->ptr(), size, block->place()), block_(std::move(block))
	{
		check(vaccel_check_pool_take(ptr_, size));
	}

	~Piece() override
	{
		vaccel_check_pool_return(ptr_);
	}

private:
	allocation::AllocationPtr block_;
};

class PieceAllocator : public allocation::Allocator {
public:
	explicit PieceAllocator(std::shared_ptr<Allocator> pool) : pool_(std::move(pool))
	{
	}

private:
	phi::Allocation *AllocateImpl(size_t size) override
	{
		return new Piece(pool_->Allocate(size), size);
	}

	void FreeImpl(phi::Allocation *piece) override
	{
		delete piece;
	}

	std::shared_ptr<Allocator> pool_;
};

} // namespace

void show_pieces(C_Device device, C_Stream stream)
{
	auto &facade = allocation::AllocatorFacade::Instance();

	/* During a capture, the allocators are those of the graph's pool. */
	if (vaccel_check_pool_take(nullptr, 0) || vaccel_capture_count() ||
	    !facade.IsStreamSafeCUDAAllocatorUsed())
		return;

	static std::once_flag first_stream[VACCEL_MAX_DEVICES];
	phi::CustomPlace place(device_type, device->id);
	/* Paddle has no setter, and takes every allocation for one of its stream-safe class. */
	auto wrap = [&](const std::shared_ptr<allocation::Allocator> &slot) {
		const_cast<std::shared_ptr<allocation::Allocator> &>(slot) =
			std::make_shared<allocation::StreamSafeCustomDeviceAllocator>(
				std::make_shared<PieceAllocator>(slot), place, stream);
	};

	wrap(facade.GetAllocator(place, stream));
	std::call_once(first_stream[device->id], [&] { wrap(facade.GetAllocator(place)); });
}

} // namespace vaccel_paddle
