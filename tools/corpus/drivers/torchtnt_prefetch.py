# SPDX-License-Identifier: MIT
"""Score a small model on batches that torchtnt copies on a stream of its own."""

import torch
from torchtnt.utils.data.data_prefetcher import CudaDataPrefetcher
from training import WIDTH, network

model = network().cuda()
batches = [torch.randn(8, WIDTH).pin_memory() for _ in range(6)]
with torch.no_grad():
    scores = [model(batch).mean() for batch in CudaDataPrefetcher(batches, torch.device("cuda"))]
print("score", torch.stack(scores).mean().item())
