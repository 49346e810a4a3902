# SPDX-License-Identifier: MIT
"""Ctrl-C ends each call that can block, in vaccelrt, acl and qaicrt."""

import subprocess
import sys

import pytest

# Each call would wait for ever. One process tries them all, and prints those that were ended.
PROGRAM = """
import os, signal, sys, threading, time
import numpy as np, acl, qaicrt, vaccelrt as rt

progress = 0

def forever(function, *arguments):
    global progress
    while True:
        function(*arguments)
        progress += 1

def press_ctrl_c_once_stuck():
    seen = None
    while seen != progress:
        seen = progress
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGINT)

affine, setup, *calls = sys.argv[1:]
x = np.zeros((2, 4), "f4")
signal.signal(signal.SIGINT, signal.default_int_handler)
exec(setup)
for call in calls:
    threading.Thread(target=press_ctrl_c_once_stuck).start()
    try:
        sys.exit(f"{call} returned {eval(call)}")
    except KeyboardInterrupt:
        print(call, flush=True)
os._exit(0)
"""

VACCELRT = """
tensor, model = rt.tensor(x), rt.Model(affine)
plan, stream = rt.Plan(model), rt.current_stream()
drained = rt.InferenceSet(model)
drained.acquire()
stream.hold()
event = stream.record_event()
"""

ACL = """
acl.init(), acl.rt.set_device(0), rt.default_stream().hold()
context, stream = acl.rt.create_context(0)[0], acl.rt.create_stream()[0]
event, memory = acl.rt.create_event()[0], acl.rt.malloc(32, 0)[0]
model, dataset = acl.mdl.load_from_file(affine)[0], acl.mdl.create_dataset()
acl.mdl.add_dataset_buffer(dataset, acl.create_data_buffer(memory, 32))
reports = acl.rt.create_stream()[0]
acl.rt.subscribe_report(threading.get_ident(), reports)
rt.Stream.from_handle(stream).hold()
acl.rt.record_event(event, stream)

def inside_a_callback():
    acl.rt.launch_callback(time.sleep, 60, 1, reports)
    forever(acl.rt.process_report, -1)

def behind_another_thread():
    def execute():
        acl.rt.set_context(context)
        forever(acl.mdl.execute_async, model, dataset, dataset, stream)
    threading.Thread(target=execute).start()
    forever(acl.mdl.execute, model, dataset, dataset)
"""

QAICRT = """
context, qpc = qaicrt.Context(), qaicrt.Qpc(affine)
inferences, vector = qaicrt.InferenceSet(context, qpc, 0, 1, 1), qaicrt.InferenceVector(qpc)
inferences.getAvailable()
"""

CALLS = {
    VACCELRT: [
        "stream.synchronize()",
        "event.synchronize()",
        "rt.synchronize()",
        "rt.current_context().synchronize()",
        "tensor.numpy()",
        "drained.acquire()",
        "drained.collect()",
        "drained.run(x)",
        "forever(rt.ops.relu, tensor, tensor)",
        "forever(tensor.copy_from, x)",
        "forever(plan, tensor)",
        "forever(stream.add_callback, print)",
    ],
    ACL: [
        "acl.rt.synchronize_stream(stream)",
        "acl.rt.synchronize_stream_with_timeout(stream, 600000)",
        "acl.rt.synchronize_event(event)",
        "acl.rt.synchronize_device()",
        "acl.rt.memcpy_async(x.ctypes.data, 32, memory, 32, 2, stream)",
        "acl.rt.destroy_stream(stream)",
        "acl.rt.destroy_context(context)",
        "acl.rt.reset_device(0)",
        "acl.rt.process_report(-1)",
        "inside_a_callback()",
        "acl.util.stop_thread(acl.util.start_thread(time.sleep, 60)[0])",
        "forever(acl.rt.memset_async, memory, 32, 0, 32, stream)",
        "forever(acl.mdl.execute_async, model, dataset, dataset, stream)",
        "behind_another_thread()",
    ],
    QAICRT: [
        "inferences.getAvailable()",
        "inferences.submit(vector)",
        "inferences.getCompleted()",
        "inferences.getCompletedId(7)",
    ],
}


@pytest.mark.parametrize(("setup", "calls"), CALLS.items(), ids=["vaccelrt", "acl", "qaicrt"])
def test_ctrl_c_ends_a_blocked_call(small_models, setup, calls):
    command = sys.executable, "-c", PROGRAM, small_models / "affine/affine.onnx", setup, *calls
    done = subprocess.run(command, capture_output=True, text=True, timeout=50)
    assert (done.stderr, done.stdout.splitlines()) == ("", calls)
