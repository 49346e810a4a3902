# SPDX-License-Identifier: MIT
"""Nodes in any order, as converters write them; and what a loop gives its body."""

import random

import numpy as np
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

NESTED = """(float[3] x) => (float[3] y) {
    a = Sin(x)
    b = local.twice_plus(a, x)
    c = Cos(b)
    d = Neg(c)
    looped = Loop(n, "", a) <body = body(int64 i, bool go, float[3] s) => (bool on, float[3] t) {
        on = Identity(go)
        e = Mul(s, b)
        even = Equal(i, n)
        t = If(even) <then_branch = yes() => (float[3] u) { u = Identity(e) },
                      else_branch = no() => (float[3] v) { f = Add(e, d) v = Tanh(f) }>
    }>
    y = Add(looped, c)
}
<domain: "local", opset_import: ["" : 18]> twice_plus(p, q) => (r) {
    twice = Add(p, p)
    more = Abs(twice)
    r = Add(more, q)
}"""


def rearrange(graph, change):
    nodes = list(graph.node)
    change(nodes)
    del graph.node[:]
    graph.node.extend(nodes)
    for attribute in (a for node in graph.node for a in node.attribute if a.HasField("g")):
        rearrange(attribute.g, change)


def test_any_order_gives_the_same_result(bench, rand):
    model, x = bench.write(NESTED, n=np.int64(3)), rand(3)
    (expected,) = bench.expected(x=x)
    for change in list.reverse, *(random.Random(seed).shuffle for seed in range(8)):
        for graph in model.graph, *model.functions:
            rearrange(graph, change)
        bench.save(model)
        np.testing.assert_allclose(bench.run(x=x)[0], expected, 1e-5)


def test_a_long_chain_backwards(bench):
    nodes = " ".join(f"t{i + 1} = Identity(t{i})" for i in reversed(range(100_000)))
    bench.write(f"(float[1] t0) => (float[1] t100000) {{ {nodes} }}")
    assert bench.run(t0=np.float32([7]))[0] == 7


def test_onnxruntimes_float16_converter(bench, rand):
    text = "(float[2, 8] x) => (float[2, 4] y) { h = MatMul(x, w) y = Relu(h) }"
    model = convert_float_to_float16(bench.write(text, w=rand(8, 4)), keep_io_types=True)
    assert model.graph.node[0].op_type != "Cast"
    bench.save(model)
    bench.check(x=rand(2, 8), tolerance=2e-3)


BRANCH = "<then_branch = t() => (float u) { u = Neg(b) }, else_branch = e() => (float x) {}>"
LONG = " ".join(f"t{(i + 1) % 20} = Neg(t{i})" for i in range(20))


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ("y = Add(x, y)", 'cycle: "y" -> "y"'),
        ("y = Neg(a) a = Add(x, c) b = Neg(a) c = Neg(b)", 'cycle: "a" -> "b" -> "c" -> "a"'),
        (f"y = If(x) {BRANCH} b = Neg(y)", 'cycle: "y" -> "b" -> "y"'),
        (f"y = Neg(x) {LONG}", '"t8" -> ... -> "t1"'),
        ("y = Neg(a) a = Neg(x) a = Abs(x)", 'out of order, and two values are named "a"'),
        ("y = Neg(missing)", 'nothing makes "missing"'),
    ],
)
def test_what_no_order_can_run_is_named(bench, nodes, said):
    bench.write(f"(float x) => (float y) {{ {nodes} }}")
    assert said in bench.refusal(x=np.float32(1))


def test_a_name_that_is_used_again_means_its_latest_value(bench):
    bench.write("(float x) => (float y) { a = Neg(x) a = Add(a, a) x = Mul(a, x) y = Add(x, a) }")
    assert bench.run(x=np.float32(3))[0] == -24


@pytest.mark.parametrize("counter", ["", "[1]"])
@pytest.mark.parametrize("condition", ["", "[1]"])
@pytest.mark.parametrize("start", [True, [True]])
def test_a_loop_gives_the_ranks_that_its_body_declares(bench, rand, counter, condition, start):
    bench.write(
        f"""(float[3] x) => (float[] items, bool[] conditions) {{
            items, conditions = Loop(n, start) <body = body(int64{counter} i, bool{condition} go)
                => (bool{condition} on, float{counter} item, bool{condition} seen) {{
                on = Identity(go)
                item = Gather(x, i)
                seen = Not(go)
            }}>
        }}""",
        n=np.int64(3),
        start=np.array(start),
    )
    x = rand(3)
    items, conditions = bench.run(x=x)
    np.testing.assert_array_equal(items, x[:, None] if counter else x, strict=True)
    assert conditions.tolist() == 3 * [[False] if condition else False]
