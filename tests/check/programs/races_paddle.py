# SPDX-License-Identifier: MIT
import paddle
from corpus import case, run
from paddle.device import Stream, current_stream, stream_guard, synchronize

paddle.set_device("vaccel")
side, other, main = Stream(), Stream(), current_stream()


def ones(*shape):
    tensor = paddle.ones(shape)
    synchronize()
    return tensor


@case("race", "Stream.wait_stream()")
def side_stream_starts_too_soon(fixed):
    x = paddle.ones([64])  # first
    if fixed:
        side.wait_stream(main)
    with stream_guard(side):
        y = x + x  # last
    synchronize()
    return y


@case("race", "Stream.wait_stream()")
def result_is_used_too_soon(fixed):
    x = ones(8, 8)
    with stream_guard(side):
        y = paddle.matmul(x, x)  # first
    if fixed:
        main.wait_stream(side)
    z = paddle.nn.functional.relu(y)  # last
    synchronize()
    return z


@case("race", "Stream.wait_event()")
def event_is_recorded_too_early(fixed):
    x, event = ones(64), side.record_event()
    with stream_guard(side):
        y = x * x  # first
    other.wait_event(side.record_event() if fixed else event)
    with stream_guard(other):
        z = y + x  # last
    synchronize()
    return z


@case("race", "Stream.wait_stream()")
def input_is_updated_in_place_too_soon(fixed):
    x, step = ones(64), ones(64)
    with stream_guard(side):
        y = x * x  # first
    if fixed:
        side.synchronize()
    x.add_(step)  # last
    synchronize()
    return y


@case("race", "wait for")
def result_is_fetched_too_soon(fixed):
    x = ones(64)
    with stream_guard(side):
        y = x + x  # first
    if fixed:
        side.record_event().synchronize()
    y.numpy()  # last
    synchronize()


@case("reused-in-use", "Stream.wait_stream()")
def dropped_input_is_handed_out_again(fixed):
    x = ones(1 << 16)
    with stream_guard(side):
        y = x + x  # first
    if fixed:
        main.wait_stream(side)
    del x
    z = paddle.zeros([1 << 16])  # last
    synchronize()
    return y, z


@case("reused-in-use", "Stream.wait_stream()")
def upload_takes_the_default_streams_memory(fixed):
    x = ones(12345)
    y = x.sin()  # first
    del x
    if fixed:
        side.wait_stream(main)
    with stream_guard(side):
        paddle.to_tensor([0.0] * 12345)  # last
    return y


@case("uninitialized", "fill the memory")
def accumulator_starts_empty(fixed):
    ones(64)
    total = (paddle.zeros if fixed else paddle.empty)([64])
    total += 1  # last


@case("uninitialized", "fill the memory")
def side_stream_leaves_a_row_unwritten(fixed):
    with stream_guard(side):
        rows = paddle.empty([3, 8])
        rows[: 3 if fixed else 2].fill_(1)
        rows.sum()  # last


@case("out-of-bounds", "correct the size")
def view_runs_past_its_tensor(fixed):
    x = ones(10)
    x.as_strided([2, 2], [8 if fixed else 9, 1]).contiguous()  # last


run(synchronize)
