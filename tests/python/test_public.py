# SPDX-License-Identifier: MIT
"""The small members of vaccelrt, and the C functions that other tests reach only in a child."""

import copy
import errno
import os
import pickle

import numpy as np
import pytest

import vaccelrt as rt
from vaccelrt import _ffi
from vaccelrt._ffi import ffi, lib, unchecked


def test_choosing_a_device():
    last = rt.device_count() - 1
    with rt.device(last):
        assert rt.current_device() == rt.Stream().device == last
        rt.set_device(0)
        assert rt.current_context().device == 0
    with pytest.raises(rt.Error, match="device"):
        rt.set_device(last + 1)


def test_streams_of_the_pool_become_current_and_wait_for_each_other():
    urgent, usual = rt.Stream.from_pool(priority=1), rt.Stream.from_pool()
    assert (urgent.priority, usual.priority, rt.default_stream().id) == (1, 0, 0)
    assert len({0, urgent.id, usual.id}) == 3
    with rt.streams(urgent):
        assert rt.current_stream() == urgent
    assert rt.current_stream() == rt.default_stream()
    with urgent.hold():
        usual.wait_stream(urgent)
        assert not usual.query()
        with pytest.raises(rt.TimedOut):
            rt.current_context().synchronize(0.001)
    rt.current_context().synchronize()
    assert usual.query()


def test_trimming_gives_cached_memory_back():
    rt.empty(1 << 20, "uint8")
    rt.synchronize()
    cached = rt.memory_stats()["reserved_bytes.current"]
    rt.trim_memory()
    assert rt.memory_stats()["reserved_bytes.current"] <= cached - (1 << 20)


def test_objects_are_named_by_their_handle_and_never_copied():
    stream = rt.Stream()
    assert {stream: 1}[rt.Stream.from_handle(stream.handle)] == 1
    assert repr(stream) == f"<vaccelrt.Stream {stream.handle:#x}>"
    for each in stream, rt.zeros(1):
        for duplicate in copy.copy, pickle.dumps:
            with pytest.raises(TypeError, match="cannot be copied or pickled"):
                duplicate(each)


def test_only_a_sync_file_is_imported_as_one():
    with open(os.devnull) as file, pytest.raises((rt.Unsupported, rt.InvalidArgument)):
        rt.Event.from_sync_file(file.fileno())


def test_a_model_is_closed_at_the_end_of_its_block(small_models):
    with rt.Model(small_models / "affine/affine.onnx") as model:
        count, text = ffi.new("size_t *", 9), ffi.new("char **")
        lib.vaccel_model_get_external_files(model.handle, None, 0, count)
        assert count[0] == 0
        assert unchecked.vaccel_model_get_unsupported(model.handle, 0, text) < 0
    with pytest.raises(rt.Error) as refusal:
        rt.Plan(model)
    assert refusal.value.errno == errno.EBADF


def test_profiling_a_plan_runs_it_and_times_each_operation(small_models):
    plan, times = rt.Plan(rt.Model(small_models / "affine/affine.onnx")), []
    x, y = rt.tensor(np.ones((2, 4), "f4")), rt.zeros((2, 4))
    callback = ffi.callback("vaccel_profile_fn", lambda *arguments: times.append(arguments[-1]))
    lib.vaccel_plan_profile(plan.handle, *rt.ops.bind([x, y], None), 2, callback, None)
    info = _ffi.out(lib.vaccel_plan_get_info, plan.handle)
    assert len(times) == info.operations > 0
    assert min(times) > 0
    assert (y.numpy() == 3).all()


def test_annotations_need_no_trace():
    assert [lib.vaccel_trace_range_push(name) for name in (b"outer", b"inner")] == [0, 1]
    first, second = (lib.vaccel_trace_range_start(name) for name in (b"first", b"second"))
    assert len({0, first, second}) == 3
    lib.vaccel_trace_mark(b"mark")
    lib.vaccel_trace_range_end(first)
    lib.vaccel_trace_range_end(second)
    assert [unchecked.vaccel_trace_range_pop() for _ in range(3)] == [1, 0, -1]


def test_sites_need_no_checker():
    assert lib.vaccel_check_site() == lib.vaccel_check_set_forward_site(0) == 0


def test_the_version_is_the_makefiles(root):
    assert f"\nVERSION := {lib.vaccel_version().decode()}\n" in (root / "Makefile").read_text()


def test_a_description_is_changed_checked_and_packed():
    a, weights, out = (rt.empty(shape) for shape in [(8, 64), (96, 64), (8, 96)])
    op, _ = rt.ops._begin("MATMUL", a, weights, None)
    op.operands[0] = out._view
    assert unchecked.vaccel_op_check(op) == -errno.EINVAL
    operand = op.operands[2]
    lib.vaccel_tensor_transpose(operand, 0, 1)
    assert unchecked.vaccel_op_check(op) == 0
    assert lib.vaccel_tensor_elements(operand) == 96 * 64
    assert lib.vaccel_type_name(op.operands[2].type) == b"float32"
    packed = _ffi.struct("tensor")
    size = _ffi.out(lib.vaccel_pack_layout, 0, op, packed)
    assert size >= weights.nbytes


def test_a_label_gives_back_the_one_that_it_replaces():
    label = b"mine"
    assert (lib.vaccel_set_label(label), lib.vaccel_set_label(None)) == (None, label)


def test_a_walk_of_memory_finds_a_tensor():
    tensor, sizes = rt.empty(1234, "uint8"), {}

    @ffi.callback("vaccel_block_fn")
    def visit(block, _):
        sizes[_ffi.address(block.base)] = block.requested_bytes

    lib.vaccel_memory_walk(tensor.device, visit, None)
    assert sizes[tensor.address] == 1234


def test_devices_cannot_be_hidden_once_one_is_open():
    rt.synchronize(rt.zeros(1).device)
    assert unchecked.vaccel_select_devices([0], 1) == -errno.EBUSY


def test_a_discarded_inference_is_claimed_again(small_models):
    with rt.InferenceSet(rt.Model.compiled(small_models / "affine")) as inferences:
        inference, y = inferences.acquire(), np.zeros((2, 4), "f4")
        inference.write(0, np.ones((2, 4), "f4"))
        inference.set_output(0, y)
        inference.submit()
        inferences.wait(discard=True)
        assert (y == 3).all()
        inference.claim()
        with pytest.raises(rt.TimedOut):
            inferences.acquire(0)


def test_an_inference_is_found_by_its_dmabuf(small_models, dmabuf):
    parts = [[rt.DmaBuf(dmabuf, start + at, 32) for at in (0, 64)] for start in (0, 128)]
    with rt.InferenceSet(rt.Model.compiled(small_models / "affine"), 1, 2, dmabufs=parts) as each:
        assert [each.find(dmabuf, offset).info.slot for offset in (192, 0)] == [1, 0]
