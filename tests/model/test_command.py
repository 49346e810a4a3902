# SPDX-License-Identifier: MIT
"""vaccel run and vaccel inspect."""

import os
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

SUBTRACT = "(float[n, 3] a, float[n, 3] b) => (float[n, 3] y) { y = Sub(a, b) }"
COPY = "(float[n, m, 4] x) => (float[n, m, 4] y) { y = Identity(x) }"
PAIRS = "(float[2, 3] x) => (float[2, 3] y, float s) { y = Neg(x) s = ReduceSum<keepdims=0>(x) }"


def test_it_says_where_it_ran_and_how_fast(bench, rand):
    bench.write(SUBTRACT)
    bench.check("--repeat", "5", a=rand(7, 3), b=rand(7, 3))
    assert re.search(r"^ran on .* \((embedded|kernel) back end", bench.printed, re.MULTILINE)
    assert re.search(r"throughput: .* \(5 in .* latency: .* ms\n$", bench.printed)
    assert os.listdir(bench.out) == ["y.npy"]


def test_unnamed_inputs_fill_what_is_left_in_order(bench, rand):
    a, b = rand(1, 3), rand(1, 3)
    bench.write(SUBTRACT)
    first, second = bench.file("lr=0.1", a), bench.file("b", b)
    assert (bench.run("-i", first, "-i", second)[0] == a - b).all()
    assert (bench.run("-i", second, "-i", f"a={first}")[0] == a - b).all()


def test_awkward_names_get_distinct_files(bench, rand):
    names = ["/head/Add_output_0", "a/b:0", "a_b:0", "../up", "é" * 200, "é" * 201, "two\nlines"]
    chain = zip(["x", *names], names, strict=False)
    bench.write_nodes([helper.make_node("Add", [a, "x"], [b]) for a, b in chain], ["x"], names)
    outputs = bench.run(x=np.ones(1, np.float32))
    assert [output.item() for output in outputs] == list(range(2, 9))
    assert len(os.listdir(bench.out)) == len(names)
    assert f"a_b:0: float32 [1] -> {bench.out}/a_b:0.npy\n" in bench.printed
    assert f"a/b:0: float32 [1] -> {bench.out}/a_b:0-2.npy (renamed)\n" in bench.printed


def test_a_weight_that_is_an_input_can_be_overridden(bench, rand):
    text = """(float[64, 32] W, float[2, 32] X) => (float[2, 64] y)
        { t = Transpose(W) u = Add(t, t) y = MatMul(X, u) }"""
    weight, other, x = rand(64, 32), rand(64, 32), rand(2, 32)
    bench.write(text, W=weight)
    path = bench.file("x", x)
    np.testing.assert_allclose(bench.run("-i", path)[0], 2 * x @ weight.T, atol=1e-4)
    np.testing.assert_allclose(bench.run("-i", path, W=other)[0], 2 * x @ other.T, atol=1e-4)


def test_more_rows_than_the_model_takes_run_in_batches(bench, rand):
    x = rand(20, 3)
    bench.write(PAIRS)
    rows, sums = bench.run(x=x)
    assert (rows == -x).all()
    np.testing.assert_allclose(sums, x.reshape(10, 6).sum(1), atol=1e-5)
    assert "10 batches" in bench.printed


def test_a_short_last_batch(bench, rand):
    x = rand(7, 3)
    bench.write(PAIRS)
    assert "--pad" in bench.refusal(x=x)
    assert 'output "s"' in bench.refusal("--pad", x=x)
    bench.write("(float[2, 3] x) => (float[2, 3] y) { y = Neg(x) }")
    for rows in x, x[:1]:
        np.testing.assert_array_equal(bench.run("--pad", x=rows)[0], -rows, strict=True)
    bench.write(SUBTRACT)
    bench.check("--batch", "3", a=x, b=rand(7, 3))


def test_padding_repeats_the_last_row(bench):
    bench.write("(float[3, 1] x) => (float[3, 1] y) { s = ReduceSum(x) y = Add(x, s) }")
    assert bench.run("--pad", x=np.float32([[1], [10]]))[0].tolist() == [[22], [31]]


def test_an_input_that_is_not_cut_is_named(bench, rand):
    a, b = rand(6, 3), rand(3, 3)
    bench.write(SUBTRACT)
    assert (bench.run("--batch", "3", a=a, b=b)[0] == a - np.tile(b, (2, 1))).all()
    assert re.findall(r'input "(.)" was not cut', bench.printed) == ["b"]


def test_an_empty_batch(bench, rand):
    bench.write(SUBTRACT)
    bench.check(a=rand(0, 3), b=rand(0, 3))


def test_long_work_shows_progress(bench, build, rand):
    bench.write("(float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, x) }")
    arguments = bench.command(["--repeat", "10000000"], {"x": rand(256, 256)})
    with subprocess.Popen([build / "bin/vaccel", *arguments], stderr=subprocess.PIPE) as process:
        line = process.stderr.readline()
        process.terminate()
    assert re.match(rb"\d+ of 10000000 inferences", line)
    assert not bench.out.exists()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_npy_variants(bench, rand, version, order, dtype):
    x = rand(2, 3, 4)
    bench.write(COPY)
    with open(bench.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x.astype(dtype, order=order), version)
    assert (bench.run(bench.folder / "x.npy")[0] == x).all()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-1], "truncated: the array has 95 of its 96 bytes"),
        (lambda data: data[:20], "truncated: the header"),
        (lambda data: data + data, "more follows its array"),
        (lambda data: data.replace(b"\n", b"\r\n"), "more follows its array"),
        (lambda data: b"", "not a .npy file"),
        (lambda data: b"PK\3\4" + data, ".npz"),
        (lambda data: data[:6] + b"\x09" + data[7:], "version 9.0"),
        (lambda data: data.replace(b"'<f4'", b"'|O' "), "Python objects"),
        (lambda data: data.replace(b"'<f4'", b"'<c8'"), "complex"),
        (lambda data: data.replace(b"'<f4'", b"[(  )"), "structured"),
        (lambda data: data.replace(b"(2, 3", b"(2,-3"), "shape"),
        (lambda data: data.replace(b"4), }" + b" " * 12, b"4000000000000), }"), "truncated"),
    ],
)
def test_bad_npy_files(bench, rand, spoil, cause):
    bench.write(COPY)
    path = bench.file("x", rand(2, 3, 4))
    path.write_bytes(spoil(path.read_bytes()))
    message = bench.refusal(path)
    assert f'{path}: input "x": ' in message
    assert cause in message


def test_bad_inputs(bench, rand):
    a = rand(2, 3)
    bench.write(SUBTRACT)
    assert 'input "b" is missing: it takes float32 [n, 3]' in bench.refusal(a=a)
    assert 'no input "c"' in bench.refusal(a=a, c=a)
    assert "given twice" in bench.refusal("-i", f"a={bench.file('a', a)}", a=a)
    assert "extra.npy: no input is left" in bench.refusal(bench.file("extra", a), a=a, b=a)
    assert 'gone.npy: input "b": No such file' in bench.refusal("gone.npy", a=a)
    assert 'input1.npy: input "b": the type is float64' in bench.refusal(a=a, b=a.astype(float))
    assert 'input "b": the shape is [3, 2], but the model takes [?, 3]' in bench.refusal(a=a, b=a.T)
    assert 'input "b": n is 5, but in input "a" it is 2' in bench.refusal(a=a, b=rand(5, 3))


def test_bad_models(bench):
    assert f"{bench.path}: No such file" in bench.refusal()
    bench.write(SUBTRACT)
    for data in bench.path.read_bytes()[:50], b"", b"\x89PNG\r\n\x1a\n", b'{"model": 1}':
        bench.path.write_bytes(data)
        assert f"{bench.path}: not an ONNX model" in bench.refusal()
    bench.path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n")
    assert "git lfs pull" in bench.refusal()


def test_an_index_out_of_range_leaves_no_output(bench, rand):
    bench.write("(int64[1] i) => (float[1] y) { y = Gather(table, i) }", table=rand(4))
    message = bench.refusal(i=np.array([4]))
    assert re.search(r'model.onnx: node that makes "y" \(Gather\): .*out of range', message)


def test_a_size_past_the_devices_memory(bench, rand, monkeypatch):
    monkeypatch.setenv("VACCEL_BACKEND", "embedded")
    monkeypatch.setenv("VACCEL_MEMORY_MB", "64")
    bench.write("(float[n, 1] a, float[n] b) => (float[n, n] y) { y = Mul(a, b) }")
    message = bench.refusal(a=rand(10000, 1), b=rand(10000))
    assert f'{bench.path}: output "y": ' in message
    assert "memory" in message


def test_a_failed_write_leaves_old_outputs_alone(bench, rand):
    bench.write(PAIRS)
    (bench.out / "s.npy").mkdir(parents=True)
    (bench.out / "y.npy").write_text("old")
    result = bench.vaccel(*bench.command([], {"x": rand(2, 3)}))
    assert result.returncode == 1
    assert 's.npy: cannot write output "s": Is a directory' in result.stderr
    assert sorted(os.listdir(bench.out)) == ["s.npy", "y.npy"]
    assert (bench.out / "y.npy").read_text() == "old"


NEGATE = "(float[2] x) => (float[2] y) { y = Neg(x) }"


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_an_input_is_never_replaced(bench, vaccel, link):
    bench.write(NEGATE)
    given = bench.file("x" if link else "y", np.ones(2, np.float32))
    if link:
        link(given, bench.folder / "y.npy")
    result = vaccel("run", bench.path, given, cwd=bench.folder)
    assert result.returncode == 1
    assert f"would replace an input, {given}" in result.stderr
    assert np.load(given).tolist() == [1, 1]


@pytest.mark.parametrize("victim", ["model", "initializer", "constant"])
def test_a_models_files_are_never_replaced(bench, vaccel, victim):
    weight, path = np.ones(2, np.float32), bench.folder / "y.npy"
    model = bench.write("(float[2] x) => (float[2] y) { y = Add(x, w) }", w=weight)
    if victim == "constant":
        constant = helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop())
        model.graph.node.insert(0, constant)
    if victim == "model":
        path.symlink_to(bench.path)
    else:
        options = {"location": path.name, "size_threshold": 0, "convert_attribute": True}
        onnx.save(model, bench.path, save_as_external_data=True, **options)
    before = path.read_bytes()
    result = vaccel("run", bench.path, bench.file("x", weight), cwd=bench.folder)
    assert result.returncode == 1
    assert "would replace the model" in result.stderr
    assert path.read_bytes() == before


def test_outputs_follow_links_but_not_to_each_other(bench, rand):
    bench.write(PAIRS)
    bench.out.mkdir()
    (bench.out / "y.npy").symlink_to("../kept.npy")
    x = rand(2, 3)
    bench.run(x=x)
    assert (np.load(bench.folder / "kept.npy") == -x).all()
    (bench.out / "s.npy").unlink()
    (bench.out / "s.npy").symlink_to("y.npy")
    assert "another output" in bench.vaccel(*bench.command([], {"x": x})).stderr


def test_inspect_shows_ports_and_memory(bench, vaccel, rand):
    text = "(float[n, 1024] x) => (float[n, 1024] y) { h = MatMul(x, w) y = Softmax(h) }"
    bench.write(text, w=rand(1024, 1024))
    result = vaccel("inspect", bench.path, "--dim", "n=512")
    assert result.returncode == 0
    assert "inputs:\n  x: float32 [n, 1024]\noutputs:\n  y: float32 [n, 1024]\n" in result.stdout
    assert "weights on the device: 4.00 MiB" in result.stdout
    assert "work memory for each activation: 2.00 MiB" in result.stdout


def test_inspect_fails_only_on_shapes_that_it_did_not_guess(bench, vaccel):
    bench.write("(float[n, m] x) => (float[] y) { y = MatMul(x, x) }")
    for sizes, status in ("n=2", 0), ("n=2 m=3", 1), ("n=2 m=3 m=2", 0):
        options = [f"--dim={size}" for size in sizes.split()]
        assert vaccel("inspect", bench.path, *options).returncode == status
    bench.write("(float[] x) => (float[] y) { y = MatMul(x, x) }")
    assert vaccel("inspect", bench.path).returncode == 0


def test_inspect_lists_every_unsupported_form(bench, vaccel):
    text = """(float[1, 1, 2, 2] x) => (float[] g) {
        a = Attention<softcap=30.0>(x, x, x)
        b, k, v, scores = Attention(a, a, a)
        c = LpPool<kernel_shape=[1, 1], ceil_mode=1>(b)
        d = DFT<inverse=1, onesided=1>(c)
        e = RNN<activations=["Sparkle"]>(d, x, x)
        f = MaxUnpool<kernel_shape=[1, 1]>(e, x, x)
        g = Attention<softcap=0.0>(f, f, f) }"""
    bench.write(text, 23)
    listed = vaccel("inspect", bench.path).stdout.split("unsupported:\n")[1]
    assert re.findall(r'makes "(.)" .* not supported', listed) == list("abcdef")


def test_inspect_lists_every_unsupported_node(bench, vaccel):
    bench.write("""(float[2, 2] x, bool c) => (string y) {
        [first] a = ImageDecoder(x)
        [second] b = local.Mystery(a)
        [third] d = Relu<sparkle=1>(b)
        e = If(c) <then_branch = t () => (float r) { [inner] r = RegexFullMatch(d) },
                   else_branch = f () => (float r) { r = Neg(d) }>
        [fifth] y = Cast<to=8>(e) }""")
    result = vaccel("inspect", bench.path)
    assert result.returncode == 1
    assert result.stdout.split("unsupported:\n")[1].splitlines() == [
        '  node "first" (ImageDecoder): the operator is not supported',
        '  node "second" (local.Mystery): the operator is not supported',
        '  node "third" (Relu): attribute "sparkle" is not supported',
        '  node "inner" (RegexFullMatch): the operator is not supported',
        '  node "fifth" (Cast): type string is not supported',
        '  output "y": type string is not supported',
    ]
    assert f'{bench.path}: node "first" (ImageDecoder)' in bench.refusal()
