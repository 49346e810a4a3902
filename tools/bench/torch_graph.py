# SPDX-License-Identifier: MIT
"""A graph's replay beside the same PyTorch operators called one by one, on the same device."""

import torch

import bench

OPERATORS = 1000


def main() -> None:
    bench.equal_terms(2)
    x = torch.ones(16, device="vaccel")

    def additions() -> torch.Tensor:
        y = x
        for _ in range(OPERATORS):
            y = y + x
        return y

    graph = torch.vaccel.Graph()
    with torch.vaccel.graph(graph):
        result = additions()

    def replay() -> torch.Tensor:
        graph.replay()
        return result.cpu()

    if not torch.equal(replay(), additions().cpu()):
        raise SystemExit("The replay's result is not the eager one.")
    ours, eager = bench.compare(replay, lambda: additions().cpu())
    name = f"torch graph of {OPERATORS:,} small operators"
    bench.report(name, "1/s", 1 / ours.wall, "eager", 1 / eager.wall, at_least=5)


if __name__ == "__main__":
    main()
