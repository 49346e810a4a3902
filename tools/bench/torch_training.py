# SPDX-License-Identifier: MIT
"""A training step of five kinds of model, beside PyTorch on the CPU, and under autocast.

Both sides have the same CPUs, with a thread for each engine. A step uploads its batch, clears the
gradients, goes forward and back, runs the default optimizer, and reads the loss.

    torch_training.py [THREADS [MODEL...]]
"""

import copy
import statistics
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import torch
import torchvision
import transformers
from torch import Tensor, nn

import bench

VOCABULARY = 4096


class Job(NamedTuple):
    model: nn.Module
    inputs: Tensor
    labels: Tensor
    optimizer: Callable[..., torch.optim.Optimizer]


class Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.lstm = nn.LSTM(width, width, num_layers=2, batch_first=True)
        self.classes = nn.Linear(width, 10)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.classes(self.lstm(self.embedding(tokens))[0][:, -1])


def sgd(parameters: list[Tensor]) -> torch.optim.Optimizer:
    return torch.optim.SGD(parameters, lr=0.001, momentum=0.9)


def pictures(model: Callable[..., nn.Module]) -> Job:
    return Job(model(num_classes=10), torch.randn(8, 3, 128, 128), torch.randint(10, [8]), sgd)


def text(model: nn.Module, batch: int, length: int, labels: Tensor) -> Job:
    return Job(model, torch.randint(VOCABULARY, [batch, length]), labels, torch.optim.AdamW)


def bert() -> Job:
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 4}
    config = transformers.BertConfig(vocab_size=VOCABULARY, num_attention_heads=4, **sizes)
    return text(transformers.BertForSequenceClassification(config), 8, 128, torch.randint(2, [8]))


def llama() -> Job:
    sizes = {"hidden_size": 256, "intermediate_size": 688, "num_hidden_layers": 4}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=VOCABULARY, use_cache=False, **sizes, **heads)
    return text(transformers.LlamaForCausalLM(config), 4, 128, torch.randint(VOCABULARY, [4, 128]))


JOBS: dict[str, Callable[[], Job]] = {
    "ResNet-18": lambda: pictures(torchvision.models.resnet18),
    "MobileNetV2": lambda: pictures(torchvision.models.mobilenet_v2),
    "LSTM": lambda: text(Recurrent(256), 32, 48, torch.randint(10, [32])),
    "BERT": bert,
    "Llama": llama,
}


def step_of(job: Job, device: str, *, autocast: bool = False) -> Callable[[], None]:
    model = copy.deepcopy(job.model).to(device).train()
    optimizer = job.optimizer(list(model.parameters()))

    def step() -> None:
        inputs, labels = job.inputs.to(device), job.labels.to(device)
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            result = model(inputs)
            scores = getattr(result, "logits", result)
            loss = nn.functional.cross_entropy(scores.flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()
        loss.item()

    return step


def main(threads: int, names: list[str]) -> None:
    bench.equal_terms(threads)
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    torch.vaccel.allow_fallback(False)
    suffix = "1 thread" if threads == 1 else f"{threads} threads"
    ratios = []
    for name in names:
        job = JOBS[name]()
        plain = step_of(job, "vaccel")
        ours, cpu = bench.compare(plain, step_of(job, "cpu"), seconds=3)
        speeds = 1 / ours.wall, "PyTorch CPU", 1 / cpu.wall
        note = f"{ours.cpu / ours.wall:.1f} CPUs busy, against {cpu.cpu / cpu.wall:.1f}"
        bench.report(f"training {name}, {suffix}", "1/s", *speeds, at_least=0.9, note=note)
        ratios.append(cpu.wall / ours.wall)
        mixed, ours = bench.compare(step_of(job, "vaccel", autocast=True), plain, seconds=2)
        speeds = 1 / mixed.wall, "float32", 1 / ours.wall
        bench.report(f"autocast {name}, {suffix}", "1/s", *speeds, at_least=0.9)
    mean = statistics.geometric_mean(ratios)
    bench.report(f"training, geometric mean, {suffix}", "x", mean, at_least=1.1)


if __name__ == "__main__":
    # The runtime counts the CPUs once, so each number of them gets a process.
    if sys.argv[1:]:
        main(int(sys.argv[1]), sys.argv[2:] or list(JOBS))
    else:
        for count in "1", "2":
            subprocess.run([sys.executable, __file__, count], check=True)
