# SPDX-License-Identifier: MIT
"""Whole models beside onnxruntime's C interface, at batch 1 and 128 tokens, on the same CPUs.

For the time of each operation in a model, use `vaccel run --profile`.
"""

import argparse
import importlib.util
import json
import math
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench import report

BUILD = Path(os.environ.get("VACCEL_BUILD", Path(__file__).parents[2] / "build"))
MODELS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vaccel/models")
PEER = "onnxruntime"
SECONDS = 0.3

Figures = dict[str, float]


@dataclass
class Kind:
    """Models with one bar: for each one's speed, and for their mean, as parts of the peer's."""

    label: str
    names: list[str]
    each: float
    mean: float


FLOATS = ["resnet18", "resnet50", "mobilenetv2", "vit", "minilm", "distilgpt2"]
KINDS = [
    Kind("models", [*FLOATS, "densenet121", "shufflenetv2", "lstm", "decoder"], 0.95, 1.15),
    Kind(
        "int8 models",
        ["minilm-quantized", "resnet18-static", "resnet50-static", "mobilenetv2-static"],
        0,
        1,
    ),
    Kind("4-bit decoders", ["decoder-int4", "decoder-int4-int8"], 1, 1),
]


def peer_library() -> str:
    spec = importlib.util.find_spec(PEER)
    assert spec and spec.origin, "onnxruntime is not installed"
    return str(next(Path(spec.origin).parent.glob("capi/libonnxruntime.so*")))


def start(path: Path, side: str, threads: int, cpus: int, depth: int = 1) -> subprocess.Popen[str]:
    width = 1 if side == "vaccel" else threads
    command = [BUILD / "bench/model_side", path, SECONDS, side, width, depth, cpus]
    settings = {"VACCEL_BACKEND": "embedded", "VACCEL_ENGINES": str(threads)}
    return subprocess.Popen(
        list(map(str, command)), env=os.environ | settings, stdout=subprocess.PIPE, text=True
    )


def finish(process: subprocess.Popen[str]) -> Figures:
    output = process.communicate()[0]
    if process.returncode:
        raise SystemExit(process.returncode)
    figures: Figures = json.loads(output)
    return figures


def medians(rounds: list[Figures]) -> Figures:
    return {key: statistics.median(figures[key] for figures in rounds) for key in rounds[0]}


def compare(path: Path, threads: int, rounds: int, depth: int = 1) -> tuple[Figures, Figures]:
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(finish(start(path, "vaccel", threads, threads, depth)))
        theirs.append(finish(start(path, peer_library(), threads, threads)))
    # Between quantised layers, a difference in the last bit becomes a whole step.
    tolerance = 0.2 if path.stem.endswith(("-static", "-quantized", "-int8")) else 1e-2
    if not math.isclose(
        ours[0]["value"], theirs[0]["value"], rel_tol=tolerance, abs_tol=tolerance / 10
    ):
        raise SystemExit(f"{path.name}: the two sides give different results")
    return medians(ours), medians(theirs)


def report_rate(name: str, ours: Figures, theirs: Figures, bar: float) -> None:
    note = f"CPU {ours['cpu'] * 1e3:.4g} ms against {theirs['cpu'] * 1e3:.4g} ms"
    report(name, "1/s", 1 / ours["each"], PEER, 1 / theirs["each"], at_least=bar, note=note)


def whole_models(kind: Kind, names: list[str], threads: int, rounds: int) -> None:
    label = f"{threads} thread{'s' * (threads > 1)}"
    ratios = []
    for name in names:
        ours, theirs = compare(MODELS / f"{name}.onnx", threads, rounds)
        report_rate(f"{name}, {label}", ours, theirs, kind.each)
        for key, what, unit, scale in (
            ("first", "first result", "ms", 1e3),
            ("peak", "peak memory", "MiB", 2**-20),
        ):
            row = f"{name}, {what}, {label}"
            report(row, unit, ours[key] * scale, PEER, theirs[key] * scale, at_most=1)
        ratios.append(theirs["each"] / ours["each"])
    if len(ratios) > 1:
        mean = statistics.geometric_mean(ratios)
        report(f"{kind.label}, geometric mean, {label}", f"of {PEER}", mean, at_least=kind.mean)


def write_tiny_model(path: Path) -> None:
    """Two dense layers: 16 inputs, 32 hidden and 8 outputs."""
    random = np.random.default_rng(0)
    shapes = {"w1": (16, 32), "b1": (32,), "w2": (32, 8), "b2": (8,)}
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["x", "w1", "b1"], ["h"]),
            helper.make_node("Relu", ["h"], ["r"]),
            helper.make_node("Gemm", ["r", "w2", "b2"], ["y"]),
        ],
        "tiny",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, 16))],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, (1, 8))],
        [numpy_helper.from_array(random.random(s, np.float32), n) for n, s in shapes.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def tiny_model(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tiny.onnx")
        write_tiny_model(path)
        report_rate("tiny model, one at a time, one CPU", *compare(path, 1, rounds), 0)
        report_rate("tiny model, 32 in flight, one CPU", *compare(path, 1, rounds, depth=32), 0)

        # The caller and the engine keep two CPUs busy, so onnxruntime gets a process on each.
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(1 / finish(start(path, "vaccel", 1, 2, depth=32))["each"])
            pair = [start(path, peer_library(), 1, 2) for _ in range(2)]
            theirs.append(sum(1 / finish(process)["each"] for process in pair))
        rates = statistics.median(ours), f"2 {PEER}", statistics.median(theirs)
        report("tiny model, 32 in flight", "1/s", *rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="reference models, or tiny")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    known = [name for kind in KINDS for name in kind.names]
    names = arguments.names or [*known, "tiny"]
    if unknown := set(names) - {*known, "tiny"}:
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    for threads in arguments.threads:
        for kind in KINDS:
            chosen = [name for name in kind.names if name in names]
            whole_models(kind, chosen, threads, arguments.rounds)
    if "tiny" in names:
        tiny_model(arguments.rounds)


if __name__ == "__main__":
    main()
