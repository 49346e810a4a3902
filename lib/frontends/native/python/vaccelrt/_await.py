# SPDX-License-Identifier: MIT
"""What `await` needs, on any asyncio event loop. Only a program that awaits imports this."""

import asyncio
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from . import _ffi

T = TypeVar("T")


class Notice:
    """An eventfd that `arm` has the runtime write to. It is never read, so it stays readable."""

    fd = -1

    def __init__(self, arm: Callable[[int], object]) -> None:
        self.fd = os.eventfd(0, os.EFD_CLOEXEC)
        # The program learns nothing from this eventfd, so the checker should go on watching.
        outer = _ffi.lib.vaccel_set_internal_waits(True)
        try:
            arm(self.fd)
        finally:
            _ffi.lib.vaccel_set_internal_waits(outer)

    def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)

    __del__ = close


async def notified(arm: Callable[[int], object], spares: list[Notice]) -> None:
    """Wait until the runtime writes to the eventfd that is passed to `arm`.

    The embedded device cannot withdraw an arm. So a wait that is cancelled leaves its own in
    `spares`, for the next wait for the same work: a loop of timeouts then uses only one.
    """
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        notice = spares.pop()
    except IndexError:
        notice = Notice(arm)
    loop.add_reader(notice.fd, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(notice.fd)
        if readable.is_set():
            notice.close()
        else:
            spares.append(notice)


async def when_available(take: Callable[[], T], waiting: "deque[Future[None]]") -> T:
    """Call `take` until it does not time out, waiting in between for a wake_one(waiting)."""
    while True:
        woken: Future[None] = Future()
        waiting.append(woken)
        used = False
        try:
            try:
                return take()
            except _ffi.TimedOut:
                pass
            await asyncio.wrap_future(woken)
            used = True
        finally:
            # A wake-up that this task got and did not need belongs to the next one.
            if not used and not woken.cancel():
                wake_one(waiting)


def wake_one(waiting: "deque[Future[None]]") -> None:
    """From any thread."""
    while True:
        try:
            woken = waiting.popleft()
        except IndexError:
            return
        if woken.set_running_or_notify_cancel():
            woken.set_result(None)
            return
