# SPDX-License-Identifier: MIT
"""When each kind of copy reads, writes and waits: as in PyTorch's copy for CUDA."""

import contextlib
import os
import threading

import pytest
import torch

# The source and the destination, made from two 4 by 4 tensors of float32.
KINDS = {
    "plain": lambda a, b: (a, b),
    "both transposed": lambda a, b: (a.t(), b.t()),
    "converting": lambda a, b: (a.view(torch.int32), b),
    "transposed source": lambda a, b: (a.t(), b),
    "source with gaps": lambda a, b: (a[:, ::2], b.view(8, 2)[:4]),
    "broadcast source": lambda a, b: (a[0], b),
    "transposed destination": lambda a, b: (a, b.t()),
    "destination with gaps": lambda a, b: (a.view(8, 2)[:4], b[:, ::2]),
    "converting, both transposed": lambda a, b: (a.view(torch.int32).t(), b.t()),
    "conjugate source": lambda a, b: (a.view(torch.cfloat).conj(), b.view(torch.cfloat)),
    "conjugate destination": lambda a, b: (a.view(torch.cfloat), b.view(torch.cfloat).conj()),
    "negated source": lambda a, b: (a._neg_view(), b),
}
REORDERED_SOURCE = {"transposed source", "source with gaps", "broadcast source"}
REORDERED_DESTINATION = {"transposed destination", "destination with gaps"}
for reordered in REORDERED_SOURCE, REORDERED_DESTINATION:
    reordered.add("converting, both transposed")


def numbers():
    return torch.arange(1.0, 17).view(4, 4)


def placed(tensor, place):
    return tensor.pin_memory() if place == "pinned" else tensor.to(place)


class Copy:
    def __init__(self, kind, source, destination):
        self.kind = kind
        self.source = placed(numbers(), source)
        self.destination = placed(torch.zeros(4, 4), destination)

    def start(self, non_blocking):
        source, destination = KINDS[self.kind](self.source, self.destination)
        destination.copy_(source, non_blocking)

    def gave(self, values):
        source, destination = KINDS[self.kind](values, expected := torch.zeros(4, 4))
        destination.copy_(source)
        return torch.equal(self.destination.cpu(), expected)


@contextlib.contextmanager
def must_wait_for(stream):
    """Hold the stream for a while. The block must not end before the hold does."""
    hold, released = contextlib.ExitStack(), threading.Event()
    hold.enter_context(stream.hold())
    timer = threading.Timer(0.02, lambda: (released.set(), hold.close()))
    timer.start()
    yield
    waited = released.is_set()
    timer.join()
    assert waited


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("host", ["cpu", "pinned"])
def test_a_non_blocking_upload_reads_late_only_what_is_pinned_and_in_order(kind, host):
    copy = Copy(kind, host, "vaccel")
    with torch.vaccel.current_stream().hold():
        copy.start(non_blocking=True)
        copy.source.mul_(2)
    late = host == "pinned" and kind not in REORDERED_SOURCE
    assert copy.gave(numbers() * (2 if late else 1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("host", ["cpu", "pinned"])
def test_a_non_blocking_download_waits_unless_it_is_pinned_and_in_order(kind, host):
    copy, stream = Copy(kind, "vaccel", host), torch.vaccel.current_stream()
    if host == "pinned" and kind not in REORDERED_DESTINATION:
        with stream.hold():
            copy.start(non_blocking=True)
            assert not copy.destination.any()
        stream.synchronize()
    else:
        with must_wait_for(stream):
            copy.start(non_blocking=True)
    assert copy.gave(numbers())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("host", ["cpu", "pinned"])
@pytest.mark.parametrize("upload", [False, True], ids=["down", "up"])
def test_a_blocking_copy_waits_for_the_current_stream_alone(kind, host, upload):
    copy = Copy(kind, host, "vaccel") if upload else Copy(kind, "vaccel", host)
    with torch.vaccel.default_stream().hold(), torch.vaccel.Stream() as stream:
        with must_wait_for(stream):
            copy.start(non_blocking=False)
        assert copy.gave(numbers())


def test_a_blocking_upload_is_complete_unless_the_device_must_rearrange_it(python):
    unfinished = python(
        f"""
        import sys
        sys.path.insert(0, {os.path.dirname(__file__)!r})
        from test_copies import *

        side = torch.vaccel.Stream()
        for kind in KINDS:
            for host in ["cpu", "pinned"] * 10:
                copy = Copy(kind, host, "vaccel")
                copy.start(non_blocking=False)
                with side:
                    if not copy.gave(numbers()):
                        print(kind)
                torch.vaccel.synchronize()
        """,
        VACCEL_SHUFFLE="1",
    )
    signs = {"conjugate source", "conjugate destination", "negated source"}
    assert set(unfinished.splitlines()) == REORDERED_DESTINATION | signs


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("held", [0, 1])
def test_a_copy_between_devices_is_ordered_with_both_streams(kind, non_blocking, held):
    copy = Copy(kind, "vaccel:0", "vaccel:1")
    doubled = placed(numbers() * 2, f"vaccel:{held}")
    streams = [torch.vaccel.Stream(device) for device in (0, 1)]
    # The held stream changes the source, even if it belongs to the other device.
    with streams[0], streams[1], streams[held].hold():
        helper = torch.vaccel.Stream(0)
        helper.wait_stream(streams[held])
        with helper:
            copy.source.mul_(2)
        streams[held].wait_stream(helper)
        copy.start(non_blocking)
        assert not streams[1 - held].query()
    streams[0].synchronize()
    assert copy.gave(doubled.cpu())


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_within_a_device_never_waits(kind):
    copy = Copy(kind, "vaccel", "vaccel")
    with torch.vaccel.current_stream().hold():
        copy.start(non_blocking=False)
    assert copy.gave(numbers())


def test_a_conversion_that_the_device_lacks_reads_pinned_memory_in_order():
    pinned, x = torch.zeros(4, 4).pin_memory(), numbers().vaccel()
    with must_wait_for(torch.vaccel.current_stream()):
        pinned.copy_(x, non_blocking=True)
        y = pinned.to("vaccel", torch.cfloat, non_blocking=True)
    assert torch.equal(y.cpu(), numbers().cfloat())


def test_indices_on_the_cpu_are_a_blocking_upload():
    x = numbers().vaccel()
    with must_wait_for(torch.vaccel.current_stream()):
        y = x[torch.tensor([3])]
    assert y.tolist() == [[13, 14, 15, 16]]
