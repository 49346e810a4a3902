# SPDX-License-Identifier: MIT
"""Makes "vaccel" a PaddlePaddle device. `import paddle` loads the plug-in by itself.

Paddle loads every library in site-packages/paddle_custom_device. Ours there is only a loader
(lib/frontends/paddle/loader.c), which calls _plugin to compile the real plug-in against the
installed Paddle and to load it. _defaults then keeps programs that never ask for vaccel on the CPU,
unless VACCEL_PADDLE_DEFAULT=1.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

__all__ = ["hold"]


@contextlib.contextmanager
def hold(stream: Any) -> Iterator[None]:
    """Hold back the work that the block queues on a paddle.device.Stream, until the block ends."""
    from .._stream import Stream

    with Stream.from_handle(stream.stream_base.raw_stream).hold():
        yield
