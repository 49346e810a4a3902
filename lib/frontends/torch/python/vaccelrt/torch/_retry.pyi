# SPDX-License-Identifier: MIT
# lib/frontends/torch/retry.c
from collections.abc import Callable

def retry_after(recover: Callable[[BaseException], bool], built_in: object, /) -> None:
    """When `built_in` raises, ask `recover` whether to call it once more.

    It remains the same object. One that Python does not call by vectorcall is left as it is.
    """
