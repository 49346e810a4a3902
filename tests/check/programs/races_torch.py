# SPDX-License-Identifier: MIT
import torch
from corpus import case, run

side, main = torch.vaccel.Stream(), torch.vaccel.current_stream()


def ones(*shape):
    tensor = torch.ones(shape, device="vaccel")
    torch.vaccel.synchronize()
    return tensor


@case("race", "Stream.wait_stream()")
def side_stream_starts_too_soon(fixed):
    x = torch.ones(64, device="vaccel")  # first
    if fixed:
        side.wait_stream(main)
    with side:
        x.sum()  # last
    side.synchronize()


@case("race", "Stream.wait_stream()")
def prefetched_batch_is_used_too_soon(fixed):
    batch, model = torch.ones(4, 8).pin_memory(), torch.nn.Linear(8, 2).to("vaccel")
    with side:
        x = batch.to("vaccel", non_blocking=True)  # first
    if fixed:
        main.wait_stream(side)
    model(x)  # last
    torch.vaccel.synchronize()


@case("race", "Stream.wait_stream()")
def interleaved_views_collide(fixed):
    x = ones(16, 16)
    with side:
        x[:, ::2].mul_(2)  # first
    x[:, 1 :: 2 if fixed else 3].add_(1)  # last
    torch.vaccel.synchronize()


@case("race", "Stream.wait_stream()")
def gradient_is_read_during_backward(fixed):
    weight = ones(8).requires_grad_()
    (weight * 2).sum().backward()  # first
    if fixed:
        side.wait_stream(main)
    with side:
        weight.grad.neg()  # last
    torch.vaccel.synchronize()


@case("race", "Stream.wait_stream()")
def item_does_not_wait_for_other_streams(fixed):
    x = ones(1)
    with side:
        x.add_(1)  # first
    if fixed:
        side.synchronize()
    x.item()  # last


@case("host-race", "Event.synchronize()")
def pinned_tensor_is_touched_too_soon(fixed):
    host = torch.zeros(5000).pin_memory()
    host.to("vaccel", non_blocking=True)  # first
    if fixed:
        main.record_event().synchronize()
    host[-1] = 1  # last


@case("host-race", "Stream.synchronize()")
def download_is_read_too_soon(fixed):
    host = ones(64).to("cpu", non_blocking=True)  # first
    if fixed:
        main.synchronize()
    host.sum()  # last


@case("reused-in-use", "Tensor.record_stream()")
def storage_is_released_under_a_copy(fixed):
    torch.vaccel.empty_cache()
    x, host = ones(4096), torch.zeros(4096).pin_memory()
    with side.hold():
        with side:
            host.copy_(x, non_blocking=True)  # first
        if fixed:
            x.record_stream(side)
        x.untyped_storage().resize_(0)
        torch.full([4096], 9.0, device="vaccel")  # last
        main.synchronize()
    side.synchronize()
    assert host.eq(1 if fixed else 9).all()


@case("reused-in-use", "Tensor.record_stream()")
def batch_from_a_side_stream_is_dropped(fixed):
    torch.vaccel.empty_cache()
    with side:
        x = torch.ones(4096, device="vaccel")
    main.wait_stream(side)
    if fixed:
        x.record_stream(main)
    x.sum()  # first
    del x
    with side:
        torch.zeros(4096, device="vaccel")  # last


@case("reused-in-use", "Stream.wait_stream()")
def new_buffer_is_filled_on_a_side_stream(fixed):
    torch.vaccel.empty_cache()
    x = ones(4096)
    total = x.sum()  # first
    del x
    buffer = torch.empty(4096, device="vaccel")
    if fixed:
        side.wait_stream(main)
    with side:
        buffer.fill_(2)  # last
    return total


@case("uninitialized", "fill the memory")
def accumulator_starts_empty(fixed):
    total = (torch.zeros if fixed else torch.empty)(8, device="vaccel")
    total += 1  # last


@case("reused-in-use", "Tensor.record_stream()")
def freed_block_happens_not_to_be_reused(fixed):
    torch.vaccel.empty_cache()
    x, _fence, y = (ones(256) for _ in range(3))
    with side:
        y.copy_(x)  # first
    del x
    if fixed:
        main.wait_stream(side)
    torch.ones(512, device="vaccel")  # last


@case("uninitialized", "fill the memory")
def fallback_reads_a_half_written_tensor(fixed):
    x = torch.empty(8, device="vaccel")
    x[: 8 if fixed else 4] = 1
    torch.special.airy_ai(x)  # last


@case("uninitialized", "fill the memory")
def fallback_reduces_an_empty_view(fixed):
    x = torch.empty(8, 2, device="vaccel")
    x[:, 0] = 1
    x[:, 0 if fixed else 1].median().item()  # last


@case("uninitialized", "fill the memory")
def fallback_takes_from_an_empty_tensor(fixed):
    x, index = torch.empty(8, device="vaccel"), torch.tensor([0, 1], device="vaccel")
    if fixed:
        x[:2] = 1
    x.take(index)  # last


@case("uninitialized", "fill the memory")
def fallback_may_ignore_an_argument(fixed):
    # The device has no complex arithmetic, so these run on the CPU.
    def empty(*shape):
        return torch.empty(shape, dtype=torch.cfloat, device="vaccel")

    a, index = ones(2, 2).cfloat(), torch.tensor([1, 0], device="vaccel")
    torch.addmm(empty(2, 2), a, a, beta=0)
    torch.baddbmm(empty(1, 2, 2), a[None], a[None], beta=0)
    torch.addmv(empty(2), a, a[0], beta=0)
    torch.mm(a, a, out=empty(2, 2))
    empty(2, 2).index_copy_(0, index, a)
    empty(2, 2).index_fill_(0, index, 1)
    empty(2, 2).index_put_([index], a)
    empty(2).scatter_(0, index, a[0])
    empty(2).put_(index, a[0])
    empty(2).masked_fill_(index >= 0, 1)
    empty(2).masked_scatter_(index >= 0, a[0])
    empty(2).normal_()
    ones(4).cummax(0)
    torch.nn.functional.rrelu(ones(4), training=True)
    torch.mm(a, a if fixed else empty(2, 2))  # last


run(torch.vaccel.synchronize)
