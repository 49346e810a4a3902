# SPDX-License-Identifier: MIT
"""Large models: what planning them takes in memory and in reads, and the limits on them."""

import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vaccelrt


def peak_mib(bench, **inputs):
    """Run under a small parent, since a process's peak starts as that of the one that forks it."""
    script = "import os, sys; print(os.wait4(os.spawnvp(1, 'vaccel', sys.argv[1:]), 0)[2][2])"
    command = [sys.executable, "-S", "-c", script, "vaccel", *bench.command([], inputs)]
    printed = subprocess.check_output(command, text=True, timeout=120)
    assert " -> " in printed
    return int(printed.split()[-1]) / 1024


def run_and_count_reads(bench, **inputs):
    """The output y, and how many bytes were read from files."""

    def bytes_read():
        return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])

    model, before = vaccelrt.Model(bench.path), bytes_read()
    return model.run(inputs)["y"], bytes_read() - before


@pytest.mark.parametrize("length", [4096, 65537])
def test_a_fourier_transform_needs_no_square_table(bench, rand, length):
    bench.write("(float[] x) => (float[] y) { y = DFT(x) }")
    assert peak_mib(bench, x=rand(1, length, 1)) < 100


def test_tensors_that_live_at_random_never_overlap(bench, rand):
    generator, count, nodes = random.Random(0), 2000, ["t0 = Sin(x)"]
    for i in range(1, count):
        a, b = (generator.randrange(max(0, i - reach), i) for reach in (3, 400))
        nodes += [
            f"j{i} = Concat<axis=0>(t{a}, t{b}, x) s{i} = Slice(j{i}, zero, n{i % 97})",
            f"r{i} = ReduceMean(j{i}) t{i} = Sub(s{i}, r{i})",
        ]
    joined = ", ".join(f"t{i}" for i in range(0, count, 7))
    sizes = {f"n{i}": np.int64([generator.randrange(1, 300)]) for i in range(97)}
    text = f"(float[50] x) => (float[] y) {{ {' '.join(nodes)} y = Concat<axis=0>({joined}) }}"
    bench.write(text, zero=np.int64([0]), **sizes)
    bench.check(x=rand(50))


def test_a_long_run_of_scales(bench):
    nodes = " ".join(f"t{i + 1} = Mul(t{i}, c)" for i in range(5001))
    bench.write(f"(float[1] t0) => (float[1] t5001) {{ {nodes} }}", c=np.float32(-1))
    assert bench.run(t0=np.float32([3]))[0] == -3


def test_a_loop_that_decides_by_a_large_state_does_not_start_again(bench):
    start = np.zeros(4096, np.float32)
    bench.write(
        """(float x) => (float[] y) {
            y = Loop("", yes, start) <body = b(int64 i, bool go, float[] s)
                => (bool on, float[] t) {
                t = Add(s, x)
                top = ReduceMax<keepdims=0>(t)
                on = Less(top, end)
            }>
        }""",
        yes=np.array(True),
        start=start,
        end=np.float32(200),
    )
    y, read = run_and_count_reads(bench, x=np.array(1, np.float32))
    assert (y == 200).all()
    assert read < 10 * start.nbytes


def test_a_long_constant_holds_only_what_it_still_needs(bench):
    nodes = " ".join(f"c{i + 1} = Neg(c{i})" for i in range(300))
    text = f"(float x) => (float[] y) {{ {nodes} y = Add(x, c300) }}"
    bench.write(text, c0=np.ones(1 << 18, np.float32))
    assert peak_mib(bench, x=np.float32(1)) < 100
    assert (np.load(bench.out / "y.npy") == 2).all()


def test_layers_that_share_one_tensor_read_it_once_or_twice(bench, rand):
    layers, x = rand(100, 64, 64) / 8, rand(16, 64)
    bench.write(
        """(float[16, 64] x) => (float[16, 64] y) {
            y = Scan(x, layers) <num_scan_inputs=1, body = b(float[] s, float[] w) => (float[] t) {
                p = MatMul(s, w)
                t = Add(p, x)
            }>
        }""",
        layers=layers / 2,
    )
    y, read = run_and_count_reads(bench, x=x)
    np.testing.assert_allclose(y, bench.expected(x=x)[0], atol=1e-4)
    assert read < 4 * layers.nbytes


def test_a_loop_does_not_copy_its_list_or_its_weights(bench):
    model = bench.write(
        """(float x) => (int64 y) {
            empty = SequenceEmpty()
            all = Loop(n, "", empty) <body = b(int64 i, bool go, seq(float) s)
                => (bool go, seq(float) t) { t = SequenceInsert(s, x) }>
            y = SequenceLength(all)
        }""",
        n=np.int64(20000),
        **{f"w{i}": np.float32(i) for i in range(200)},
    )
    model.graph.node[1].attribute[0].g.initializer.extend(model.graph.initializer[1:])
    del model.graph.initializer[1:]
    bench.save(model)
    assert peak_mib(bench, x=np.float32(1)) < 150
    assert np.load(bench.out / "y.npy") == 20000


def test_a_sequence_is_edited_anywhere(bench):
    generator, items, nodes, numbers = random.Random(0), [], ["s0 = SequenceEmpty<dtype=7>()"], {}
    for i in range(1500):
        erase = items and generator.random() < (0.3 if i < 1000 else 0.7)
        at = generator.choice([0, len(items) - bool(erase), generator.randrange(len(items) or 1)])
        numbers |= {f"at{i}": np.int64(at), f"v{i}": np.int64(i)}
        if erase:
            del items[at]
            nodes.append(f"s{i + 1} = SequenceErase(s{i}, at{i})")
        else:
            items.insert(at, i)
            nodes.append(f"s{i + 1} = SequenceInsert(s{i}, v{i}, at{i})")
    nodes.append("y = ConcatFromSequence<axis=0, new_axis=1>(s1500)")
    bench.write(f"() => (int64[] y) {{ {' '.join(nodes)} }}", **numbers)
    assert bench.run()[0].tolist() == items


def test_a_thousand_inputs_and_outputs_and_no_more(bench):
    def write(count):
        outputs = ", ".join(f"float y{i}" for i in range(count))
        nodes = " ".join(f"y{i} = Neg(x)" for i in range(count))
        bench.write(f"(float x) => ({outputs}) {{ {nodes} }}")

    write(1000)
    assert "has 1001 inputs and outputs; the limit is 1000" in bench.refusal(x=np.float32(1))
    write(999)
    results = vaccelrt.Model(bench.path).run({"x": np.array(1, np.float32)})
    assert list(results.values()) == 999 * [-1]


@pytest.mark.parametrize(
    ("operator", "said"), [("Neg", "100000 operations"), ("Identity", "1000000 nodes")]
)
def test_an_endless_loop_meets_a_limit(bench, operator, said):
    bench.write(
        f"""(float x) => (float y) {{
            y = Loop("", "", x) <body = b(int64 i, bool go, float s) => (bool go, float t) {{
                a = Identity(s) b = Identity(a) c = Identity(b) t = {operator}(c)
            }}>
        }}"""
    )
    assert said in bench.refusal(x=np.float32(1))
