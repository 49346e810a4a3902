# SPDX-License-Identifier: MIT
"""Train a small network with ZeRO and overlapped communication, on each rank."""

import argparse
import os

import deepspeed
import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--stage", type=int, default=2)
parser.add_argument("--bf16", action="store_true")
parser.add_argument("--accumulate", type=int, default=1)
parser.add_argument("--partition-all", action="store_true", help="even the small parameters")
parser.add_argument("--side-stream", action="store_true", help="train on a stream of our own")
parser.add_argument("--branch", action="store_true", help="run one layer on a second stream")
parser.add_argument("--big-layers", action="store_true", help="weights that overflow a bucket")
options = parser.parse_args()
WIDTH = 64 if options.big_layers else 32


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = (torch.nn.Linear(WIDTH, WIDTH, bias=not options.big_layers) for _ in range(8))
        self.trunk = torch.nn.Sequential(*layers)
        if options.branch:
            self.branch = torch.nn.Linear(WIDTH, WIDTH)
            self.stream = torch.cuda.Stream()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not options.branch:
            return self.trunk(x).square().mean()
        current = torch.cuda.current_stream()
        self.stream.wait_stream(current)
        with torch.cuda.stream(self.stream):
            side = self.branch(x)
        y = self.trunk(x)
        current.wait_stream(self.stream)
        side.record_stream(current)
        return (y + side).square().mean()


torch.manual_seed(0)
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
if options.side_stream:
    torch.cuda.set_stream(torch.cuda.Stream())
zero = {
    "stage": options.stage,
    "overlap_comm": True,
    "contiguous_gradients": True,
    "reduce_bucket_size": 2500,
}
if options.partition_all:
    zero["stage3_param_persistence_threshold"] = 0
engine, *_ = deepspeed.initialize(
    model=Network(),
    config={
        "train_micro_batch_size_per_gpu": 4,
        "gradient_accumulation_steps": options.accumulate,
        "bf16": {"enabled": options.bf16},
        "optimizer": {"type": "AdamW", "params": {"lr": 1e-2, "torch_adam": True}},
        "zero_optimization": zero,
    },
)
batch = torch.randn(4, WIDTH).to("cuda", torch.bfloat16 if options.bf16 else torch.float32)
for _ in range(3 * options.accumulate):
    loss = engine(batch)
    engine.backward(loss)
    engine.step()
print("loss", loss.item())
torch.distributed.destroy_process_group()
