# SPDX-License-Identifier: MIT
"""aclmdlRI and virtual memory, which only C has. tests/runtime covers what is behind them."""

import numpy as np

import acl
from acl._ffi import lib, out, types

GLOBAL, RELAXED = 0, 2
UNJOINED, STILL_CAPTURING, STREAM_CAPTURED, NOT_CAPTURED, MODE_FORBIDS = (
    107025,
    107026,
    107027,
    107029,
    107030,
)
INVALID, UNSUPPORTED, INVALIDATED = 100000, 207000, 507903
UNIT = 2 << 20


def capture_info(stream):
    status, name = types.ffi.new("aclmdlRICaptureStatus *"), types.ffi.new("aclmdlRI *")
    assert lib.aclmdlRICaptureGetInfo(stream, status, name) == 0
    return status[0], types.address(name[0])


def test_captured_work_runs_only_when_it_is_replayed(aclnn, card):
    x, side = np.float32([1, 2]), card.value(acl.rt.create_stream())
    tensor, read = aclnn.tensor(x)
    fork, join = (card.value(acl.rt.create_event()) for _ in range(2))

    card.ok(lib.aclmdlRICaptureBegin(card.stream, GLOBAL))
    aclnn.queue("InplaceMuls", tensor, 2.0)
    card.ok(acl.rt.record_event(fork, card.stream) or acl.rt.stream_wait_event(side, fork))
    # This one allocates a workspace.
    aclnn.queue("InplaceThreshold", tensor, 2.0, 3.0, stream=side)
    card.ok(acl.rt.record_event(join, side) or acl.rt.stream_wait_event(card.stream, join))
    status, early = capture_info(side)
    assert (status, lib.aclmdlRIDestroy(early)) == (1, STILL_CAPTURING)
    graph = card.value(out(lib.aclmdlRICaptureEnd, card.stream))
    assert (graph, capture_info(side)) == (early, (0, 0))

    assert read().tolist() == [1, 2]
    for _ in range(2):
        card.ok(lib.aclmdlRIExecuteAsync(graph, card.stream))
    card.ok(lib.aclmdlRIDestroy(graph) or acl.rt.synchronize_stream(card.stream))
    assert read().tolist() == [6, 8]
    assert lib.aclmdlRIExecuteAsync(graph, card.stream) == INVALID


def test_a_capture_refuses_with_the_cards_codes(card):
    memory, side = card.value(acl.rt.malloc(8, 0)), card.value(acl.rt.create_stream())
    event = card.value(acl.rt.create_event())

    def end():
        return out(lib.aclmdlRICaptureEnd, card.stream)[1]

    assert end() == NOT_CAPTURED
    card.ok(lib.aclmdlRICaptureBegin(card.stream, GLOBAL))
    assert acl.rt.synchronize_stream(card.stream) == STREAM_CAPTURED
    assert (capture_info(card.stream)[0], end()) == (2, INVALIDATED)

    card.ok(lib.aclmdlRICaptureBegin(card.stream, GLOBAL))
    mode = types.ffi.new("aclmdlRICaptureMode *", RELAXED)
    card.ok(lib.aclmdlRICaptureThreadExchangeMode(mode) or acl.rt.memset(memory, 8, 0, 8))
    card.ok(lib.aclmdlRICaptureThreadExchangeMode(mode))
    assert (acl.rt.memset(memory, 8, 0, 8), end()) == (MODE_FORBIDS, INVALIDATED)

    card.ok(lib.aclmdlRICaptureBegin(card.stream, GLOBAL))
    card.ok(acl.rt.record_event(event, card.stream) or acl.rt.stream_wait_event(side, event))
    card.ok(acl.rt.memset_async(memory, 8, 0, 8, side))
    assert end() == UNJOINED


def test_a_pool_grows_in_place_even_during_a_capture(aclnn, card):
    properties = types.struct("aclrtPhysicalMemProp", memAttr=4)
    assert out(lib.aclrtMemGetAllocationGranularity, properties, 1)[1] == UNSUPPORTED
    properties.location.type = 1
    assert out(lib.aclrtMemGetAllocationGranularity, properties, 1) == (UNIT, 0)
    pool = card.value(out(lib.aclrtReserveMemAddress, 1 << 34, 0, None, 1, at=0))
    handles = [card.value(out(lib.aclrtMallocPhysical, UNIT, properties, 0, at=0)) for _ in "ab"]
    across = lib.aclCreateTensor([2], 1, 0, None, UNIT // 4 - 1, 2, None, 0, pool)

    card.ok(lib.aclrtMapMem(pool, UNIT, 0, handles[0], 0) or acl.rt.memset(pool, UNIT, 0, UNIT))
    assert acl.rt.memset(pool, UNIT + 1, 0, UNIT + 1) == INVALID
    assert "nothing is mapped" in acl.get_recent_err_msg()
    card.ok(lib.aclmdlRICaptureBegin(card.stream, GLOBAL))
    card.ok(lib.aclrtMapMem(pool + UNIT, UNIT, 0, handles[1], 0))
    aclnn.queue("InplaceFillScalar", across, 5.0)
    graph = card.value(out(lib.aclmdlRICaptureEnd, card.stream))
    card.ok(lib.aclmdlRIExecuteAsync(graph, card.stream) or acl.rt.synchronize_stream(card.stream))
    edge = acl.create_data_buffer(pool + UNIT - 8, 12)
    assert card.download(edge, np.empty(3, "f4")).tolist() == [0, 5, 5]

    assert acl.rt.free(pool) == lib.aclrtReleaseMemAddress(pool) == INVALID
    for i, handle in enumerate(handles):
        card.ok(lib.aclrtUnmapMem(pool + i * UNIT) or lib.aclrtFreePhysical(handle))
    card.ok(lib.aclmdlRIDestroy(graph) or lib.aclrtReleaseMemAddress(pool))
