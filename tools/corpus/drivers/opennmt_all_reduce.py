# SPDX-License-Identifier: MIT
"""Average gradients over the ranks, as OpenNMT's trainer does."""

import os

import torch
from onmt.utils.distributed import all_reduce_and_rescale_tensors

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
gradients = [torch.randn(256).cuda() for _ in range(3)]
all_reduce_and_rescale_tensors(gradients, torch.distributed.get_world_size(), buffer_size=4096)
print("mean", torch.stack(gradients).mean().item())
torch.distributed.destroy_process_group()
