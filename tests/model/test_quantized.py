# SPDX-License-Identifier: MIT
"""Quantised models multiply integers, in few operations, and agree with onnxruntime."""

import re

import numpy as np
import pytest


@pytest.fixture
def integers():
    """integers(type, *shape) is an array of any of the type's values."""
    generator = np.random.default_rng(0)

    def draw(dtype, *shape):
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)

    return draw


@pytest.mark.parametrize("rows_zero", [np.uint8(3), np.uint8([3, 0])])
def test_sums_are_exact_beyond_float32(bench, integers, rows_zero):
    a, b = integers(np.uint8, 2, 5001) | 128, integers(np.int8, 5001, 19) & 127
    zero = integers(np.int8, 19) | -128
    bench.write(
        "(uint8[2,5001] a) => (int32[2,19] y) { y = MatMulInteger(a, b, az, bz) }",
        b=b,
        az=rows_zero,
        bz=zero,
    )
    expected = (a.astype(int) - rows_zero.reshape(-1, 1)) @ (b.astype(int) - zero)
    assert expected.min() > 2**24
    np.testing.assert_array_equal(bench.run(a=a)[0], expected)


def test_a_dynamic_layer_is_one_product(bench, integers, rand):
    bench.write(
        """(float[2,7,40] x, float[2,7,24] r) => (float[2,7,24] y) {
            q, scale, zero = DynamicQuantizeLinear(x)
            sums = MatMulInteger(q, w, zero, wz)
            real = Cast <to = 1> (sums)
            scales = Mul(scale, ws)
            scaled = Mul(real, scales)
            biased = Add(scaled, bias)
            both = Add(biased, r)
            y = Relu(both)
        }""",
        w=integers(np.uint8, 40, 24),
        wz=integers(np.uint8, 24),
        ws=rand(24) / 99,
        bias=rand(24),
    )
    operations = bench.operations(x=rand(2, 7, 40), r=rand(2, 7, 24))
    assert operations[-1] == "qmatmul"


@pytest.mark.parametrize("group", [1, 2, 32])
def test_a_static_convolution_is_one_operation(bench, integers, rand, group):
    bench.write(
        f"""(uint8[1,9,9,32] picture) => (uint8[1,9,9,32] result) {{
            x = Transpose <perm = [0, 3, 1, 2]> (picture)
            y = QLinearConv <pads = [1, 1, 1, 1], group = {group}> (x, xs, xz, w, ws, wz, ys, yz, b)
            result = Transpose <perm = [0, 2, 3, 1]> (y)
        }}""",
        xs=np.float32(0.02),
        xz=np.uint8(121),
        ys=np.float32(0.4),
        yz=np.uint8(99),
        w=integers(np.uint8, 32, 32 // group, 3, 3),
        ws=np.abs(rand(32)) / 99,
        wz=np.full(32, 130, np.uint8),
        b=integers(np.int16, 32).astype(np.int32),
    )
    assert bench.operations(picture=integers(np.uint8, 1, 9, 9, 32)) == ["qconv"]


def test_a_residual_block_between_quantize_and_dequantize(bench, integers, rand):
    bench.write(
        """(int8[1,8,8,16] picture) => (float[1,5] y) {
            q = Transpose <perm = [0, 3, 1, 2]> (picture)
            x = DequantizeLinear(q, s, z)
            w = DequantizeLinear <axis = 0> (qw, ws)
            c = Conv <pads = [1, 1, 1, 1]> (x, w, bias)
            r = Relu(c)
            qr = QuantizeLinear(r, s, z)
            dr = DequantizeLinear(qr, s, z)
            sum = Add(dr, x)
            active = Relu(sum)
            qs = QuantizeLinear(active, t, z)
            last = Transpose <perm = [0, 2, 3, 1]> (qs)
            ds = DequantizeLinear(last, t, z)
            flat = Flatten(ds)
            v = DequantizeLinear <axis = 0> (qv, vs, vz)
            y = Gemm <transB = 1> (flat, v)
        }""",
        s=np.float32(1 / 16),
        t=np.float32(1 / 8),
        z=np.int8(-7),
        bias=np.round(rand(16)),
        qw=integers(np.int8, 16, 16, 3, 3),
        ws=np.float32(2.0 ** -(10 + np.arange(16) % 3)),
        qv=integers(np.int8, 5, 1024),
        vs=rand(5),
        vz=integers(np.int8, 5),
    )
    operations = bench.operations(picture=integers(np.int8, 1, 8, 8, 16))
    assert operations == ["qconv", "quantize", "qmatmul"]


def test_scales_along_the_depth_leave_a_product_in_floats(bench, integers, rand):
    bench.write(
        """(uint8[3,8] q) => (float[3,8] y) {
            x = DequantizeLinear(q, s)
            w = DequantizeLinear <axis = 0> (qw, ws)
            y = MatMul(x, w)
        }""",
        s=np.float32(0.1),
        qw=integers(np.int8, 8, 8),
        ws=rand(8),
    )
    assert bench.operations(q=integers(np.uint8, 3, 8)) == ["quantize", "matmul"]


@pytest.mark.parametrize(
    ("rows", "depth", "block", "zeros", "level"),
    [(1, 256, 32, False, 0), (1, 96, 32, True, 4), (20, 200, 64, True, 0), (2, 256, 128, False, 4)],
)
def test_four_bit_weights_stay_packed(bench, integers, rand, rows, depth, block, zeros, level):
    blocks = -(-depth // block)
    weights = {"w": integers(np.uint8, 300, blocks, block // 2), "s": rand(300 * blocks)}
    if zeros:
        weights["z"] = integers(np.uint8, 300 * -(-blocks // 2))
    bench.write(
        f"""(float[{rows},{depth}] x) => (float[{rows},300] y) {{
            y = com.microsoft.MatMulNBits
                <K = {depth}, N = 300, block_size = {block}, accuracy_level = {level}>
                (x, {", ".join(weights)})
        }}""",
        **weights,
    )
    bench.check(x=rand(rows, depth), tolerance=2e-2 if level else 1e-5)
    printed = bench.vaccel("inspect", bench.path).stdout
    assert float(re.search(r"on the device: (.*) MiB", printed)[1]) * 2**20 < 1.3 * 300 * depth


def test_the_module_gives_the_embedded_devices_sums(bench, vaccel, rand):
    generator = np.random.default_rng(0)
    shapes = {
        "full": (32, 32, 3, 3),
        "each": (32, 1, 3, 3),
        "matrix": (8, 40),
        "packed": (4, 2, 16),
    }
    weights = {name: generator.integers(256, size=shapes[name], dtype=np.uint8) for name in shapes}
    text = """(float[1, 32, 8, 8] x) => (int32[] a, uint8[] b, int32[] c, float[] d) {
        q = QuantizeLinear(x, s, z)
        a = ConvInteger<pads=[1, 1, 1, 1]>(q, full, z, z)
        b = QLinearConv<group=32>(q, s, z, each, s, z, one, z)
        c = MatMulInteger(q, matrix, z, z)
        rows = Flatten<axis=2>(x)
        d = com.microsoft.MatMulNBits<K=64, N=4, block_size=32>(rows, packed, scales) }"""
    scalars = {"s": np.float32(0.03), "z": np.uint8(120), "one": np.float32(1)}
    bench.write(text, scales=rand(4, 2), **weights, **scalars)
    x = rand(1, 32, 8, 8)
    embedded = bench.run(x=x)
    command = "env", "VACCEL_BACKEND=kernel", "vaccel", *bench.command(["--profile"], {"x": x})
    done = vaccel("vm", "--", *command, cwd=bench.folder, timeout=600)
    assert all(word in done.stdout for word in ("/dev/vaccel0", "qconv", "qmatmul")), done.stderr
    for name, expected in zip("abcd", embedded, strict=True):
        np.testing.assert_allclose(np.load(bench.out / f"{name}.npy"), expected, rtol=0, atol=1e-3)
