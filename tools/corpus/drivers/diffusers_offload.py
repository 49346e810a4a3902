# SPDX-License-Identifier: MIT
"""Run a small diffusion transformer whose weights are offloaded, and prefetched on a stream."""

import argparse
import tempfile

import torch
from diffusers import SD3Transformer2DModel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--leaves", action="store_true", help="offload each layer, not each block")
parser.add_argument("--record-stream", action="store_true")
parser.add_argument("--disk", action="store_true")
options = parser.parse_args()

model = SD3Transformer2DModel(
    sample_size=8,
    in_channels=4,
    out_channels=4,
    num_layers=3,
    attention_head_dim=8,
    num_attention_heads=2,
    joint_attention_dim=16,
    caption_projection_dim=16,
    pooled_projection_dim=16,
    pos_embed_max_size=8,
).eval()
inputs = torch.randn(1, 4, 8, 8), torch.randn(1, 4, 16), torch.randn(1, 16), torch.tensor([10.0])
with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
    model.enable_group_offload(
        onload_device=torch.device("cuda"),
        offload_type="leaf_level" if options.leaves else "block_level",
        num_blocks_per_group=1,
        use_stream=True,
        record_stream=options.record_stream,
        offload_to_disk_path=folder if options.disk else None,
    )
    on_device = [tensor.cuda() for tensor in inputs]
    # The first pass learns the order of the layers, and the later ones prefetch.
    samples = [model(*on_device).sample for _ in range(3)]
    print("mean", torch.stack(samples).mean().item())
