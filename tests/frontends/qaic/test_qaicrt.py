# SPDX-License-Identifier: MIT
import fcntl
import gc
import mmap
import os
import shutil
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import qaicrt
import vaccelrt
from qaicrt import QBuffer, QStatus

OK = QStatus.QS_SUCCESS
X = np.arange(8, dtype="f4")


@pytest.fixture
def make_set(small_models):
    def make(name, size, activations, *rest, **named):
        context, qpc = qaicrt.Context([0]), qaicrt.Qpc(str(small_models / name))
        return qaicrt.InferenceSet(context, qpc, 0, size, activations, *rest, **named)

    return make


def take(pair):
    assert pair[0] == OK
    return pair[1]


def submit(inferences, id, *inputs):
    handle = take(inferences.getAvailable())
    assert handle.setInputBuffers([QBuffer(data) for data in inputs]) == OK
    return inferences.submit(handle, id)


def output(handle, dtype="f4", index=-1):
    return np.frombuffer(take(handle.execObj().getData())[index], dtype)


def finish(inferences, taken):
    assert inferences.putCompleted(take(taken)) == OK
    return output(taken[1])


def test_devices():
    devices = take(qaicrt.Util().getDeviceIds())
    assert isinstance(devices, qaicrt.QIDList)
    assert take(qaicrt.Util().getResourceInfo(devices[0])).dramTotal > 0
    assert qaicrt.Util().getDeviceInfo(99)[0] == QStatus.QS_NODEV
    with pytest.raises(RuntimeError, match="no device 99"):
        qaicrt.Context([99])
    with pytest.raises(AttributeError, match=r"does not offer qaicrt\.InferenceSetGroup"):
        _ = qaicrt.InferenceSetGroup


def test_a_qpc_holds_one_model(small_models, tmp_path):
    (tmp_path / "programqpc.bin").write_bytes(b"AICQPC" + bytes(99))
    with pytest.raises(RuntimeError, match=r"holds no \.onnx file"):
        qaicrt.Qpc(str(tmp_path))
    shutil.copy(small_models / "affine/affine.onnx", tmp_path)
    for path in tmp_path, tmp_path / "programqpc.bin":
        x, y = qaicrt.Qpc(str(path)).getBufferMappings()
        assert (x.bufferName, x.index, x.size, y.index) == ("x", 0, 32, 1)
        assert y.ioType == qaicrt.BufferIoTypeEnum.BUFFER_IO_TYPE_OUTPUT
    shutil.copy(small_models / "mixed/mixed.onnx", tmp_path)
    with pytest.raises(RuntimeError, match=r"both affine\.onnx and mixed\.onnx"):
        qaicrt.Qpc(str(tmp_path))


def test_types_and_the_programs_own_buffers(make_set):
    inferences = make_set("mixed", 1, 1)
    inputs = np.float16([0.5, 1, 2, 3]), np.int32([1, 2, 3, -4]), np.int64([1, 2, 3, 2**60 + 1])
    outputs = np.empty(8, "u1"), bytearray(16), bytes(32)
    handle = take(inferences.getAvailable())
    assert (
        handle.setBuffers([*(QBuffer(x.tobytes()) for x in inputs), *map(QBuffer, outputs)]) == OK
    )
    gc.collect()
    assert inferences.submit(handle, 5) == OK
    assert take(inferences.getCompletedId(5)) is handle
    assert inferences.putCompleted(handle) == OK
    for index, (x, y) in enumerate(zip(inputs, outputs, strict=True)):
        np.testing.assert_array_equal(np.frombuffer(y, x.dtype), x * 2)
        np.testing.assert_array_equal(output(handle, x.dtype, 3 + index), x * 2)


def test_timeouts_repeated_ids_and_misuse(make_set):
    inferences, other = make_set("affine", 1, 2), make_set("affine", 1, 1)
    assert submit(inferences, 7, X) == submit(inferences, 7, X + 1) == OK
    assert inferences.getAvailable(1000) == (QStatus.QS_TIMEDOUT, None)
    assert inferences.getCompletedId(8, timeoutUs=1000) == (QStatus.QS_TIMEDOUT, None)
    handle = take(inferences.getCompletedId(7))
    assert other.submit(handle) == inferences.submit(None) == QStatus.QS_INVAL
    firsts = (
        finish(inferences, (OK, handle))[0],
        finish(inferences, inferences.getCompletedId(7))[0],
    )
    assert sorted(firsts) == [1, 3]
    assert inferences.putCompleted(handle) == QStatus.QS_INVAL
    assert inferences.submit(handle, 9) == OK
    assert inferences.submit(handle, 9) == QStatus.QS_INVAL
    assert finish(inferences, inferences.getCompleted())[0] == firsts[0]
    assert inferences.getAvailable()[0] == inferences.getAvailable()[0] == OK
    assert inferences.submit(handle) == QStatus.QS_INVAL


def test_a_vector_waits_for_a_handle_with_a_waiter_for_each(make_set, small_models):
    inferences = make_set("affine", 1, 1)
    vector = qaicrt.InferenceVector(qaicrt.Qpc(str(small_models / "affine")).getBufferMappings())
    with ThreadPoolExecutor(20) as pool:
        waiters = [
            pool.submit(lambda id: finish(inferences, inferences.getCompletedId(id)), id)
            for id in range(20)
        ]
        for id in range(20):
            vector.getVector()[:] = QBuffer((X + id).tobytes()), QBuffer(bytearray(32))
            assert inferences.submit(vector, id) == OK
        assert [waiter.result()[0] for waiter in waiters] == list(range(1, 40, 2))
    vector.getVector()[0] = QBuffer(X)
    assert inferences.submit(vector) == inferences.waitForCompletion() == OK
    np.testing.assert_array_equal(np.frombuffer(vector.getVector()[1], "f4"), 2 * X + 1)


def test_an_array_settles_open_dimensions(make_set):
    inferences = make_set("open", 1, 1)
    for x in X.reshape(2, 4), X[:6].reshape(3, 2):
        assert submit(inferences, 0, x) == OK
        np.testing.assert_array_equal(finish(inferences, inferences.getCompleted()), x.T.ravel())


def test_activations_run_side_by_side_and_are_profiled(make_set):
    inferences = make_set("pairs", 1, 2, qaicrt.InferenceSetProperties(), True)
    # The host may lose its CPU for as long as the long one takes, so it has several tries.
    for _ in range(20):
        before = time.monotonic_ns()
        assert submit(inferences, 1, np.zeros((3000, 64), "f4")) == OK
        assert submit(inferences, 2, np.zeros((1, 64), "f4")) == OK
        handles = [take(inferences.getCompletedId(id)) for id in (1, 2)]
        long, short = (take(handle.execObj().getProfilingInfo()) for handle in handles)
        assert before < long.submitNs <= long.startNs < long.endNs < time.monotonic_ns()
        assert all(inferences.putCompleted(handle) == OK for handle in handles)
        if long.startNs < short.endNs < long.endNs:
            break
    else:
        pytest.fail("the short inference never finished inside the long one")
    assert long.activationIndex != short.activationIndex


def test_failures_do_not_drain_a_set(make_set, capfd):
    inferences = make_set("lookup", 2, 1)
    for _ in range(5):
        assert submit(inferences, 0, bytes(15)) == QStatus.QS_INVAL
        assert submit(inferences, 1, np.int64([0, 99])) == OK
        status, failed = inferences.getCompletedId(1)
        assert status == QStatus.QS_ERROR
    assert capfd.readouterr().err.count("qaicrt: ") == 10
    handles = [take(inferences.getAvailable()) for _ in range(2)]
    assert inferences.putCompleted(failed) == OK
    assert inferences.getAvailable(1000)[0] == QStatus.QS_TIMEDOUT
    for id, handle in enumerate(handles):
        assert handle.setInputBuffers([QBuffer(np.int64([id, 3]))]) == OK
        assert inferences.submit(handle, id) == OK
    for id in range(2):
        assert finish(inferences, inferences.getCompletedId(id)).tolist() == [10 + id, 13]


def test_old_buffers_do_not_run_in_place_of_refused_ones(make_set):
    inferences = make_set("affine", 1, 1)
    handle = take(inferences.getAvailable())
    assert handle.setInputBuffers([QBuffer(X)]) == OK
    assert handle.setBuffers([QBuffer(X)]) == inferences.submit(handle) == QStatus.QS_INVAL
    assert handle.setBuffers([QBuffer(X), QBuffer(bytearray(31))]) == OK
    assert inferences.submit(handle) == QStatus.QS_INVAL
    assert handle.setOutputBuffers([QBuffer(bytearray(32))]) == inferences.submit(handle) == OK
    np.testing.assert_array_equal(finish(inferences, inferences.getCompleted()), 2 * X + 1)


def test_a_set_may_be_dropped_with_work_in_flight(make_set):
    inferences, used = make_set("pairs", 2, 2), take(qaicrt.Util().getResourceInfo(0)).dramFree
    for id in range(4):
        assert submit(inferences, id, np.zeros((2000, 64), "f4")) == OK
    assert take(qaicrt.Util().getResourceInfo(0)).dramFree < used
    del inferences
    other = make_set("affine", 1, 1)
    assert submit(other, 0, X) == OK
    assert finish(other, other.getCompleted())[1] == 3


def test_dmabufs_are_used_in_place(make_set, dmabuf):
    def part(fd, offset):
        return QBuffer(handle=fd, offset=offset, size=32)

    fd = os.dup(dmabuf)
    memory = np.frombuffer(mmap.mmap(fd, 4096), "f4").reshape(-1, 16)[:, :8]
    buffers = [[part(fd, 0), part(fd, 64)], [part(fd, 128), part(fd, 192)]]
    with pytest.raises(RuntimeError, match="each of 4 handles"):
        make_set("affine", 2, 2, buffers)
    inferences = make_set("affine", 2, 1, buffers)
    os.close(fd)
    for value in X, X + 5:
        memory[2] = value
        assert inferences.submit(take(inferences.getInferenceHandle(part(dmabuf, 192)))) == OK
        assert inferences.putCompleted(take(inferences.getCompleted())) == OK
        np.testing.assert_array_equal(memory[[1, 3]], [X * 0, 2 * value + 1])
    assert inferences.getInferenceHandle(part(dmabuf, 1024)) == (QStatus.QS_ERROR, None)
    assert inferences.getInferenceHandle(QBuffer(X)) == (QStatus.QS_INVAL, None)


def test_a_dmabuf_may_be_used_beyond_4_gib(make_set):
    if vaccelrt.device_info().backend == "kernel":
        pytest.skip("the module takes no memfd, and a real dma-buf would need the 5 GiB")
    far = 5 << 30
    fd = os.memfd_create("far", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, far + 4096)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    memory = np.frombuffer(mmap.mmap(fd, 4096, offset=far), "f4").reshape(-1, 16)[:, :8]
    parts = [QBuffer(handle=fd, offset=far + place, size=32) for place in (0, 64)]
    inferences = make_set("affine", 1, 1, [parts])
    memory[0] = X
    assert inferences.submit(take(inferences.getInferenceHandle(parts[1]))) == OK
    assert inferences.putCompleted(take(inferences.getCompleted())) == OK
    np.testing.assert_array_equal(memory[1], 2 * X + 1)
    os.close(fd)


def test_a_mapping_may_be_larger_than_4_gib(tmp_path):
    graph = "large (float[5, 268435456] x) => (float[5, 268435456] y) { y = Neg(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    onnx.save(model, tmp_path / "large.onnx")
    assert [each.size for each in qaicrt.Qpc(str(tmp_path)).getBufferMappings()] == [5 << 30] * 2


@pytest.mark.parametrize("total", [4000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_eight_threads_lose_nothing(make_set, total):
    def work(first):
        seen = []
        for id in range(first, total, 8):
            assert submit(inferences, id, np.full(8, id, "f4")) == OK
            taken = inferences.getCompleted()
            assert finish(inferences, taken)[7] == 2 * taken[1].id() + 1
            seen.append(taken[1].id())
        return seen

    inferences = make_set("affine", 4, 2)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(id for seen in pool.map(work, range(8)) for id in seen) == list(range(total))


@pytest.mark.parametrize("put_back", [False, True])
def test_the_next_handle_has_the_buffers_of_a_failed_inference(make_set, put_back):
    inferences, index, y = make_set("lookup", 1, 1), np.int64([0, 99]), np.zeros(2, "f4")
    buffers, handle = [QBuffer(index), QBuffer(y)], take(inferences.getAvailable())
    assert handle.setBuffers(buffers) == inferences.submit(handle) == OK
    assert inferences.getCompleted() == (QStatus.QS_ERROR, handle)
    assert take(handle.getBuffers()) == buffers
    if put_back:
        assert inferences.putCompleted(handle) == OK
    handle = take(inferences.getAvailable())
    assert take(handle.getBuffers()) == buffers
    index[1] = 3
    assert inferences.submit(handle) == inferences.waitForCompletion() == OK
    assert y.tolist() == [10, 13]


@pytest.mark.parametrize("id", [2**40 + 1, 2**64 - 1, -1, np.int64(5)])
def test_an_id_is_as_wide_as_the_runtimes(make_set, id):
    inferences = make_set("affine", 2, 1)
    assert submit(inferences, 1, X) == submit(inferences, id, X + 1) == OK
    taken = inferences.getCompletedId(id, 1e7)
    assert (taken[1].id(), finish(inferences, taken)[0]) == (id, 3)
    assert inferences.getAvailable(-1) == (QStatus.QS_INVAL, None)


def test_a_handle_and_its_buffers_live_while_in_flight_and_no_longer(make_set):
    inferences, y = make_set("affine", 1, 1), np.zeros(8, "f4")
    handle, alive = take(inferences.getAvailable()), weakref.ref(y)
    handle.note = "mine"
    assert handle.setBuffers([QBuffer(X), QBuffer(y)]) == inferences.submit(handle) == OK
    assert handle.setOutputBuffers([QBuffer(bytearray(32))]) == OK
    del handle, y
    gc.collect()
    assert take(inferences.getCompleted()).note == "mine"
    np.testing.assert_array_equal(alive(), 2 * X + 1)
    del inferences
    gc.collect()
    assert alive() is None


def test_a_buffer_is_read_at_submit_and_a_result_keeps_its_shape(make_set):
    inferences = make_set("open", 1, 1)
    assert submit(inferences, 0, X.reshape(2, 4)) == OK
    handle = take(inferences.getCompleted())
    result = take(handle.getBuffers())[1]
    assert handle.setInputBuffers([result]) == inferences.submit(handle) == OK
    np.testing.assert_array_equal(finish(inferences, inferences.getCompleted()), X)
    np.testing.assert_array_equal(np.frombuffer(result, "f4"), X.reshape(2, 4).T.ravel())

    inferences, buffer = make_set("affine", 1, 1), QBuffer(np.arange(16, dtype="f4"))
    handle = take(inferences.getAvailable())
    assert handle.setInputBuffers([buffer]) == OK
    buffer.size = 32
    assert inferences.submit(handle) == OK
    np.testing.assert_array_equal(finish(inferences, inferences.getCompleted()), 2 * X + 1)


def test_a_program_exits_while_daemon_threads_use_a_set(small_models):
    source = """if True:
        import qaicrt, sys, threading, time
        qpc = qaicrt.Qpc(sys.argv[1])
        inferences = qaicrt.InferenceSet(qaicrt.Context(), qpc, 0, 2, 2)
        def work():
            while True:
                inferences.submit(qaicrt.InferenceVector(qpc))
                inferences.putCompleted(inferences.getCompleted()[1])
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
    """
    command = sys.executable, "-c", source, small_models / "affine"
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
