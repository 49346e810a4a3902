# SPDX-License-Identifier: MIT
"""In CUDA mode the names of the "vaccel" device are second names for CUDA's."""

import sys
from typing import Any

import torch

from .. import module


def _restore(storage: Any, location: str) -> Any:
    """Where torch.load() puts a storage that was saved from the "vaccel" device."""
    if location.partition(":")[0] != "vaccel":
        return None
    return torch.serialization.default_restore_location(storage, str(torch.device(location)))


def install() -> None:
    torch.vaccel = sys.modules["torch.vaccel"] = module
    # Seeds given through torch.cuda and torch.vaccel wait in one queue, so the last one wins.
    for name in "init", "manual_seed", "manual_seed_all", "seed", "seed_all":
        setattr(module, name, getattr(torch.cuda, name))
    storages = torch.UntypedStorage, torch.TypedStorage
    for owner in torch.Tensor, torch.nn.utils.rnn.PackedSequence, *storages:
        owner.vaccel = owner.cuda
        owner.is_vaccel = property(lambda self: self.is_cuda)
    torch.nn.Module.vaccel = lambda self, device=None: self.cuda(device)
    torch.serialization.register_package(19, lambda storage: None, _restore)  # CUDA's is 20.
