# SPDX-License-Identifier: MIT
"""Train on each rank with Lightning Fabric, which sets DDP up on a side stream."""

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import TorchElasticEnvironment
from training import WIDTH, network

fabric = Fabric(accelerator="cuda", strategy="ddp", devices=2, plugins=TorchElasticEnvironment())
fabric.launch()
model = network()
model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=0.01))
for batch in torch.randn(3, 8, WIDTH).cuda():
    loss = model(batch).square().mean()
    fabric.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
print("loss", loss.item())
