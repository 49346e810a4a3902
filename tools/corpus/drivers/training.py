# SPDX-License-Identifier: MIT
"""The network and the loop that several drivers share."""

import os
from collections.abc import Callable

import torch

WIDTH = 64


def network() -> torch.nn.Sequential:
    torch.manual_seed(0)
    blocks = (torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()) for _ in range(4))
    return torch.nn.Sequential(*blocks)


def join_ranks() -> None:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl")


def train(model: Callable[[torch.Tensor], torch.Tensor], optimizer: torch.optim.Optimizer) -> None:
    """Take three steps. The host waits for none of them, since that would order the streams."""
    for batch in torch.randn(3, 8, WIDTH).cuda():
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print("loss", loss.item())
