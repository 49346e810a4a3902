# SPDX-License-Identifier: MIT
"""Random number generators, as in torch.cuda. Seeding alone does not start the device."""

from collections.abc import Iterable

import torch

from . import _loader
from .devices import Device, device_count, index_of


def default_generator(device: Device = None) -> torch.Generator:
    index = index_of(device)
    return torch.ops.vaccel.default_generator(index)


def manual_seed(seed: int) -> None:
    seed = int(seed)
    _loader.when_initialized("seed", lambda: default_generator().manual_seed(seed))


def manual_seed_all(seed: int) -> None:
    seed = int(seed)

    def seed_each() -> None:
        for index in range(device_count()):
            default_generator(index).manual_seed(seed)

    _loader.when_initialized("seed all", seed_each)


def seed() -> None:
    manual_seed(torch.Generator().seed())


def seed_all() -> None:
    manual_seed_all(torch.Generator().seed())


def initial_seed() -> int:
    return default_generator().initial_seed()


def get_rng_state(device: Device = None) -> torch.Tensor:
    return default_generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    default_generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
