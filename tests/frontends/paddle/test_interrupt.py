# SPDX-License-Identifier: MIT
"""A signal's handler ends any call that is blocked, and its own exception comes out."""

import contextlib
import os
import signal
import subprocess

import paddle
import pytest

from vaccelrt.paddle import hold

pytestmark = [
    pytest.mark.usefixtures("on_vaccel"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@contextlib.contextmanager
def interrupted():
    """Ctrl-C's handler, on a signal of its own. A process sends it, as Paddle may keep the GIL."""
    old = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    sender = ["sh", "-c", f"sleep 0.2; kill -USR1 {os.getpid()}"]
    try:
        with subprocess.Popen(sender), pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGUSR1, old)


def sum_twice(x):
    return x.cumsum(0).cumsum(0)


@pytest.mark.parametrize(
    "statement",
    [
        "stream.synchronize()",
        "paddle.device.synchronize()",
        "(event := stream.record_event()).synchronize()",
        "paddle.device.Stream().wait_stream(stream)",
        "x.numpy()",
        "x.cumsum_(0)",
        "x // x",
        "paddle.to_tensor([1.0])",
        "paddle.empty([1 << 22]); paddle.device.empty_cache()",
        "while True: x.multiply_(x)",
        "graph(x)",
    ],
)
def test_a_blocked_call_ends(statement):
    x, stream = paddle.ones([4]), paddle.device.current_stream()
    graph = paddle.jit.to_static(sum_twice, full_graph=True, backend=None)
    if "graph" in statement:
        graph(x)
    names = {"paddle": paddle, "x": x, "stream": stream, "graph": graph}
    with hold(stream):
        x.multiply_(x)
        with interrupted():
            exec(statement, names)
    assert x.tolist() == [1] * 4
