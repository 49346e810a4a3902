# SPDX-License-Identifier: MIT
"""PyTorch on vaccel beside PyTorch on the CPU, on the same CPUs, with a thread for each engine."""

import itertools
import subprocess
import sys
from collections.abc import Callable

import torch
import torchvision
from torch import nn

import bench

BATCH = 1000


def small_operator(device: str) -> Callable[[], None]:
    """BATCH additions of 16 elements, and the wait for them."""
    x = torch.ones(16, device=device)

    def run() -> None:
        for _ in range(BATCH):
            y = x + x
        y.cpu()

    return run


def resnet18(device: str) -> Callable[[], None]:
    """One image, from the host and back."""
    model, image = torchvision.models.resnet18().eval().to(device), torch.randn(1, 3, 224, 224)

    @torch.inference_mode()
    def run() -> None:
        model(image.to(device)).cpu()

    return run


def training_step(device: str) -> Callable[[], None]:
    """A step of a perceptron. On vaccel, a second stream uploads the next batch meanwhile."""
    layers = nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    data = [(torch.randn(128, 784), torch.randint(10, [128])) for _ in range(8)]

    def learn(x: torch.Tensor, y: torch.Tensor) -> None:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        loss.item()

    if device == "cpu":
        plain = itertools.cycle(data)
        return lambda: learn(*next(plain))

    pinned = itertools.cycle([[part.pin_memory() for part in batch] for batch in data])
    side, main = torch.vaccel.Stream(), torch.vaccel.current_stream()

    def upload() -> list[torch.Tensor]:
        with side:
            return [part.to(device, non_blocking=True) for part in next(pinned)]

    uploading = upload()

    def run() -> None:
        nonlocal uploading
        main.wait_stream(side)
        batch, uploading = uploading, upload()
        for part in batch:
            part.record_stream(main)
        learn(*batch)

    return run


def main(cpus: int) -> None:
    bench.equal_terms(cpus)
    engines = torch.vaccel.get_device_properties().multi_processor_count
    torch.set_num_threads(engines)
    peer = "PyTorch CPU"

    ours, cpu = bench.compare(small_operator("vaccel"), small_operator("cpu"))
    each = 1e6 / BATCH
    times = ours.wall * each, peer, cpu.wall * each
    if cpus == 1:
        bench.report("torch small operator, one CPU", "us", *times)
        return
    bench.report("torch small operator", "us", *times, at_most=1.18)
    for name, make, bar in ("ResNet-18", resnet18, 0.7), ("training step", training_step, 0):
        ours, cpu = bench.compare(make("vaccel"), make("cpu"), seconds=2)
        note = f"{engines} threads; CPU time {ours.cpu * 1e3:.1f} against {cpu.cpu * 1e3:.1f} ms"
        bench.report(
            f"torch {name}", "1/s", 1 / ours.wall, peer, 1 / cpu.wall, at_least=bar, note=note
        )


if __name__ == "__main__":
    # The runtime counts the CPUs once, so each number of them gets a process.
    if sys.argv[1:] == ["one-cpu"]:
        main(1)
    else:
        main(2)
        subprocess.run([sys.executable, __file__, "one-cpu"], check=True)
