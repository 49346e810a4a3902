# SPDX-License-Identifier: MIT
"""Train a network that torchgpipe spreads over two devices."""

import torch
from torchgpipe import GPipe
from training import network, train

model = GPipe(network(), balance=[2, 2], chunks=2)
train(model, torch.optim.SGD(model.parameters(), lr=0.01))
