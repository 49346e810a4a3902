# SPDX-License-Identifier: MIT
"""Train while TRL moves the saved activations to the host and back, on a stream."""

import torch
from training import network, train
from trl.models.activation_offloading import OffloadActivations

model = network().cuda()
offloading = OffloadActivations(max_fwd_stash_size=2)


def forward(batch: torch.Tensor) -> torch.Tensor:
    with offloading:
        return model(batch)


train(forward, torch.optim.SGD(model.parameters(), lr=0.01))
