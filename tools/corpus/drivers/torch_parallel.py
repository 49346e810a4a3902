# SPDX-License-Identifier: MIT
"""Train with one of PyTorch's own wrappers: fsdp and fsdp2 on each rank, or data-parallel."""

import sys

import torch
from torch.distributed import fsdp
from training import join_ranks, network, train

kind, offload = sys.argv[1], "--offload" in sys.argv
model = network()
if kind == "data-parallel":
    parallel = torch.nn.DataParallel(model.cuda())
    # Only a batch on the host is scattered on side streams.
    train(lambda batch: parallel(batch.cpu()), torch.optim.AdamW(model.parameters()))
    sys.exit()

join_ranks()
if kind == "fsdp":
    model = fsdp.FullyShardedDataParallel(
        model,
        auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy([torch.nn.Linear]),
        cpu_offload=fsdp.CPUOffload(offload),
        device_id=torch.cuda.current_device(),
        forward_prefetch=True,
    )
else:
    policy = fsdp.CPUOffloadPolicy() if offload else fsdp.OffloadPolicy()
    for module in *model, model:
        fsdp.fully_shard(module, offload_policy=policy)
train(model, torch.optim.AdamW(model.parameters()))
torch.distributed.destroy_process_group()
