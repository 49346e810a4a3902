# SPDX-License-Identifier: MIT
"""What a release imports, and cannot have with today's PyTorch or NumPy. None touches a stream.

`make corpus` prints the first line of a function's docstring for each release that needs it.
"""

import logging
import sys
import types
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

import numpy
import torch


def jit_script() -> None:
    """a torch.jit.script that leaves its function in Python"""
    torch.jit.script = lambda function, *args, **kwargs: function


def elastic_names() -> None:
    """two old names of PyTorch's elastic agent, and numpy.BUFSIZE"""
    from torch.distributed.elastic.agent.server import api
    from torch.distributed.elastic.utils.distributed import get_socket_with_port

    api.log = logging.getLogger(api.__name__)
    api._get_socket_with_port = get_socket_with_port
    vars(numpy)["BUFSIZE"] = 8192


def _empty_packages(*names: str) -> None:
    """Leave out these packages' __init__.py. A parent comes before its children."""
    for name in names:
        parent = name.rpartition(".")[0]
        spec = PathFinder.find_spec(name, sys.modules[parent].__path__ if parent else None)
        assert spec, f"no package {name}"
        sys.modules[name] = module_from_spec(spec)


def opennmt_packages() -> None:
    """empty __init__ modules, since its own import tokenizers that the driver does not use"""
    _empty_packages("onmt", "onmt.utils")


def torchtnt_packages() -> None:
    """empty __init__ modules, since its own import loggers that the driver does not use"""
    _empty_packages("torchtnt", "torchtnt.utils", "torchtnt.utils.data")


class _StandIn(types.ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


def fbgemm_types() -> None:
    """empty __init__ modules and embedding classes, since its own need FBGEMM

    FBGEMM has no build for this PyTorch. Only the stashing of embeddings would use the classes.
    """
    _empty_packages("torchrec", "torchrec.distributed", "torchrec.sparse")
    for name in "torchrec.distributed.embedding_types", "torchrec.sparse.jagged_tensor":
        sys.modules[name] = _StandIn(name)
