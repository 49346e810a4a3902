# SPDX-License-Identifier: MIT
"""Train with one of fairscale's wrappers: fsdp on each rank, pipe or offload."""

import sys

import torch
from fairscale.experimental.nn.offload import OffloadModel
from fairscale.nn import FullyShardedDataParallel, Pipe
from training import join_ranks, network, train

if sys.argv[1] == "fsdp":
    join_ranks()
    blocks = map(FullyShardedDataParallel, network().cuda())
    model = FullyShardedDataParallel(torch.nn.Sequential(*blocks))
elif sys.argv[1] == "pipe":
    model = Pipe(network(), balance=[2, 2], chunks=2)
else:
    model = OffloadModel(
        network(),
        torch.device("cuda"),
        torch.device("cpu"),
        num_slices=2,
        checkpoint_activation=True,
    )
train(model, torch.optim.SGD(model.parameters(), lr=0.01))
