# SPDX-License-Identifier: MIT
"""Score a small model on batches that timm's PrefetchLoader copies on a stream of its own."""

import torch
from timm.data.loader import PrefetchLoader
from torch.utils.data import DataLoader, TensorDataset

pictures = TensorDataset(torch.randint(256, (20, 3, 8, 8)).byte(), torch.randint(10, (20,)))
batches = PrefetchLoader(DataLoader(pictures, 4, pin_memory=True), device=torch.device("cuda"))
model = torch.nn.Linear(3 * 8 * 8, 10).cuda()
with torch.no_grad():
    losses = [torch.nn.functional.cross_entropy(model(x.flatten(1)), y) for x, y in batches]
print("loss", torch.stack(losses).mean().item())
