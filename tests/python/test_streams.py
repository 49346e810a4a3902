# SPDX-License-Identifier: MIT
import errno
import os
import queue
import subprocess
import sys
import textwrap
import threading

import pytest

import vaccelrt as rt
from vaccelrt import ops


def python(source, **environment):
    command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(source)]
    options = {"capture_output": True, "text": True, "env": os.environ | environment}
    done = subprocess.run(command, timeout=120, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_importing_loads_nothing():
    source = "import sys, vaccelrt; print({'ctypes', 'numpy', 'vaccelrt._native'} & {*sys.modules})"
    assert python(source) == "set()\n"


def test_only_the_kernel_has_sync_files():
    event = rt.Stream().record_event()
    if rt.device_info().backend == "embedded":
        with pytest.raises(rt.Unsupported, match="kernel module"):
            event.export_sync_file()
        return
    fd = event.export_sync_file()
    assert "sync_file" in os.readlink(f"/proc/self/fd/{fd}")
    assert rt.Event.from_sync_file(fd).query()
    os.close(fd)


def test_a_gate_holds_a_stream_and_whatever_waits_for_it():
    first, second, x = rt.Stream(), rt.Stream(), rt.zeros(4, pinned=True)
    with first.hold():
        with first, rt.Event() as added:
            ops.add(x, 1, out=x)
        second.wait_event(added)
        with second:
            assert rt.current_stream() == second
            ops.mul(x, 5, out=x)
        assert rt.current_stream() == rt.default_stream()
        with pytest.raises(TimeoutError):
            second.synchronize(timeout=0.02)
        assert not added.query()
        assert not x.numpy().any()
    second.synchronize()
    assert x.numpy().tolist() == [5] * 4


def test_guards_across_devices():
    source = """
        import vaccelrt as rt
        near, far = rt.Stream(0), rt.Stream(1, priority=1)
        with rt.device(1):
            x = rt.full(2, 3.0)
        with far:
            print(rt.current_device(), rt.current_stream().priority)
        with rt.streams(near, far):
            print(rt.current_device(), rt.current_stream(1) == far, rt.current_stream() == near)
        print(x.device, rt.empty(2).copy_from(x).numpy(), rt.current_stream(1) == far)
    """
    assert python(source, VACCEL_DEVICES="2") == "1 1\n0 True True\n1 [3. 3.] False\n"


def test_events_time_notify_and_travel():
    stream, eventfd = rt.Stream(), os.eventfd(0)
    start = stream.record_event(timing=True)
    with stream.hold():
        end = stream.record_event(timing=True)
        end.notify(eventfd)
        fd, point = end.export()
        copy = rt.Event.from_export(fd, point)
        assert not copy.query()
        with pytest.raises(rt.Error, match="has not happened yet"):
            start.elapsed(end)
    assert os.eventfd_read(eventfd) == 1
    copy.synchronize()
    assert start.elapsed(end) > 0
    os.close(fd)
    os.close(eventfd)


def test_errors_carry_the_runtimes_text():
    stream = rt.Stream()
    stream.close()
    with pytest.raises(rt.Error, match="stream") as caught:
        stream.synchronize()
    assert caught.value.errno == errno.EBADF
    with pytest.raises(ValueError, match="priority"):
        rt.Stream(priority=1000)
    with pytest.raises(MemoryError):
        rt.empty(rt.device_info().memory_total, "int16")


def test_injected_faults_stay_in_their_context():
    results = queue.Queue()
    with rt.Context() as context, rt.Stream() as stream:
        x = rt.zeros(4)
        context.inject(rt.Fault.ALLOC)
        with pytest.raises(rt.OutOfMemory):
            rt.empty(1 << 24)
        rt.inject(rt.Fault.COMMAND, nth=2)
        with stream.hold():
            for _ in range(2):
                ops.add(x, 1, out=x)
                stream.add_callback(results.put)
        assert results.get() is None
        assert results.get().errno == errno.EFAULT
        with pytest.raises(rt.Error):
            stream.synchronize()
    assert ops.add(rt.zeros(1), 1).numpy() == 1


def test_callbacks_fire_while_another_thread_waits_frees_and_destroys():
    def churn():
        while not finished.is_set():
            with rt.Stream() as other:
                ops.relu(rt.empty(16))
                other.add_callback(lambda _: rt.empty(16))
            stream.synchronize()
            other.close()

    stream, finished, fired = rt.Stream(), threading.Event(), []
    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for number in range(10_000):
            stream.add_callback(lambda _, number=number: fired.append(number))
        stream.synchronize()
    finally:
        finished.set()
        thread.join()
    assert fired == list(range(10_000))


def test_a_callback_cannot_wait_for_itself(monkeypatch):
    stream, raised = rt.Stream(), queue.Queue()
    monkeypatch.setattr(sys, "unraisablehook", lambda hook: raised.put(hook.exc_value))
    stream.add_callback(lambda _: stream.synchronize())
    assert raised.get().errno == errno.EDEADLK
    stream.synchronize()


@pytest.mark.parametrize(
    "wait",
    [
        "stream = rt.Stream(); stream.hold(); wait = stream.synchronize",
        """acl.init(); acl.rt.set_device(0); acl.rt.subscribe_report(1, 0)
        acl.rt.launch_callback(len, [], 1, 0); wait = acl.rt.synchronize_device""",
        """qpc = qaicrt.Qpc(os.environ['QPC'])
        wait = qaicrt.InferenceSet(qaicrt.Context(), qpc, 0, 1, 1).getCompleted""",
    ],
    ids=["vaccelrt", "acl", "qaicrt"],
)
def test_a_blocked_call_releases_the_gil_and_answers_ctrl_c(wait, small_models):
    source = f"""
        import acl, os, qaicrt, signal, threading, vaccelrt as rt
        signal.signal(signal.SIGINT, signal.default_int_handler)
        {wait}
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            wait()
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert python(source, QPC=str(small_models / "affine")) == "interrupted\n"


def test_exit_with_work_and_callbacks_in_flight(small_models):
    source = f"""
        import acl, numpy as np, threading, vaccelrt as rt
        def again(_):
            busy.add_callback(again)
        def serve(_):
            while True:
                acl.rt.process_report(-1)
        held, busy, x = rt.Stream(), rt.Stream(), rt.zeros((512, 512))
        held.hold()
        held.add_callback(print)
        again(None)
        threading.Thread(target=held.synchronize, daemon=True).start()
        shared = np.from_dlpack(rt.zeros(4, pinned=True))
        for _ in range(50):
            x = rt.ops.matmul(x, x)
        inferences = rt.InferenceSet(rt.Model({str(small_models / "pairs/pairs.onnx")!r}))
        inferences.submit(np.zeros((2000, 64), "f4"))
        acl.init(), acl.rt.set_device(0)
        assert acl.rt.subscribe_report(acl.util.start_thread(serve, [])[0], 0) == 0
        for _ in range(200):
            acl.rt.launch_callback(len, [], 1, 0)
    """
    assert python(source) == ""
