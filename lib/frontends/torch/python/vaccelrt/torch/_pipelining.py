# SPDX-License-Identifier: MIT
"""Keeps the checker from reporting how torch.distributed.pipelining learns its shapes.

It runs each stage once on tensors that nothing has written, and uses only the shapes of the
results. A program cannot change that, so on our device those tensors are made of zeros.
"""

import functools
import importlib.machinery
import sys
from collections.abc import Sequence
from typing import Any

import torch

from . import _loader

_MODULE = "torch.distributed.pipelining.stage"


def _fill_placeholders(module: Any) -> None:
    if not (convert := getattr(module.PipelineStage, "_to_tensor", None)):
        return

    @functools.wraps(convert)
    def convert_and_fill(stage: Any, argument: Any) -> Any:
        tensor = convert(stage, argument)
        if not isinstance(argument, torch.Tensor) and tensor.device.type == _loader.device_type:
            tensor.detach().zero_()
        return tensor

    module.PipelineStage._to_tensor = convert_and_fill


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        _fill_placeholders(module)


class _Finder:
    """The module takes a second to import, so we wait for the program to do that."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec and spec.origin and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


@functools.cache
def install() -> None:
    if module := sys.modules.get(_MODULE):
        _fill_placeholders(module)
    else:
        sys.meta_path.insert(0, _Finder())
