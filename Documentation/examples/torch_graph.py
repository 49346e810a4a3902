# SPDX-License-Identifier: MIT
"""A whole training step, captured once and replayed for each batch."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 1)).vaccel()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02, capturable=True)
x = torch.randn(64, 8, device="vaccel")


def step() -> torch.Tensor:
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), x.sum(1, keepdim=True))
    loss.backward()
    optimizer.step()
    return loss.detach()


first_loss = step()  # This makes the optimizer's state, which a replay must not make again.
graph = torch.vaccel.Graph()
with torch.vaccel.graph(graph):
    loss = step()
for _ in range(50):
    x.copy_(torch.randn(64, 8))  # The graph has the address of x, so x is filled and not rebound.
    graph.replay()
print(f"The loss fell from {first_loss:.2f} to {loss:.2f}")
