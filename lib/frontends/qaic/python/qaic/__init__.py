# SPDX-License-Identifier: MIT
"""The high-level Python interface of Qualcomm's Cloud AI runtime, over qaicrt."""

from typing import NoReturn

from ._session import Session

__all__ = ["Session"]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"vaccel does not offer qaic.{name}")
