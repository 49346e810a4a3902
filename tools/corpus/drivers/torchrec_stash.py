# SPDX-License-Identifier: MIT
"""Train a layer while torchrec keeps its optimizer's state on the host between steps."""

import sys

import torch
from torchrec.distributed.memory_stashing import MemoryStashingManager

to_host = torch.cuda.Stream() if "--two-streams" in sys.argv else None
MemoryStashingManager.set_streams(torch.cuda.Stream(), to_host)
# torchrec leaves tensors of less than 1 MiB on the device.
model = torch.nn.Linear(512, 512).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
# The activations are as large as the state, so each can get the other's memory.
batch = torch.randn(512, 512).cuda()
model(batch).square().mean().backward()
for _ in range(3):
    optimizer.step()
    optimizer.zero_grad()
    # Keep the copy as slow as a real model's: torchrec skips a wait if it is already over.
    with torch.cuda.stream(MemoryStashingManager.d2h_stream()):
        torch.cuda._sleep(500_000_000)
    await_restore, restore = MemoryStashingManager.stash_optimizer_state(optimizer)
    loss = model(batch).square().mean()
    restore()
    loss.backward()
    await_restore()
print("loss", loss.item())
