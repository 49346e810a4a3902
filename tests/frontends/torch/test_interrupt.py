# SPDX-License-Identifier: MIT
"""Ctrl-C ends a blocked call, and leaves the stream usable."""

import os

import torch


def hold_up_backward(x):
    y = x.clone().requires_grad_()
    for _ in range(1100):
        y = y * 1
    loss = y.sum()
    return loss.backward


def synchronize_in_a_hook(x):
    loss = x.clone().requires_grad_().sum()
    loss.register_hook(lambda _: torch.vaccel.synchronize())
    return loss.backward


# Each takes a tensor, and returns a call that blocks while the stream is held.
CALLS = {
    "full stream": lambda x: lambda: [x.mul_(1) for _ in range(1100)],
    "item": lambda x: x[0].item,
    "download": lambda x: x.cpu,
    "upload": lambda x: lambda: x.copy_(torch.ones(4).pin_memory()),
    "fallback": lambda x: x.digamma,
    "torch.ops": lambda x: lambda: torch.ops.aten.digamma(x),
    "device": lambda x: torch.vaccel.synchronize,
    "stream": lambda x: torch.vaccel.current_stream().synchronize,
    "event": lambda x: lambda: torch.vaccel.current_stream().record_event().synchronize(),
    "empty_cache": lambda x: torch.vaccel.empty_cache,
    "backward": hold_up_backward,
    "fallback in backward": lambda x: x.clone().requires_grad_().lgamma().sum().backward,
    "hook": synchronize_in_a_hook,
}
PRELUDE = f"""
import os, signal, sys, threading, time
sys.path.insert(0, {os.path.dirname(__file__)!r})
import pytest
from test_interrupt import *

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(120)


def press(after=0.2):
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
"""


def test_ctrl_c_ends_each_blocked_call_once(python):
    ended = python(
        PRELUDE
        + """
x = torch.ones(4, device="vaccel")
for name, prepare in CALLS.items():
    call = prepare(x)
    torch.vaccel.synchronize()
    with pytest.raises(KeyboardInterrupt), torch.vaccel.current_stream().hold():
        press()
        call()
        sys.exit(f"{name} did not block")
    time.sleep(0.01)
    prepare(x)()
    assert x.tolist() == [1] * 4
    print(name)
"""
    )
    assert ended.splitlines() == list(CALLS)


def test_a_handler_that_does_not_raise_leaves_the_call_waiting(python):
    handled = python(
        PRELUDE
        + """
signal.signal(signal.SIGINT, lambda *_: print("handled"))
x = torch.ones(4, device="vaccel")
for name in "item", "fallback in backward":
    call, hold = CALLS[name](x), torch.vaccel.current_stream().hold()
    hold.__enter__()
    press()
    threading.Timer(0.5, hold.__exit__, (None, None, None)).start()
    call()
"""
    )
    assert handled.split() == ["handled"] * 2
