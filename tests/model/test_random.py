# SPDX-License-Identifier: MIT
"""Random operators: NumPy's numbers for a seed, and new ones for each inference."""

import numpy as np
import pytest

import vaccelrt

X = np.linspace(0, 1, 1400, dtype=np.float32).reshape(2, 700)


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("RandomUniformLike<seed=7.0, low=-1.0, high=3.0>(x)", lambda r: r.uniform(-1, 3, X.shape)),
        ("RandomUniform<seed=7.0, shape=[3]>()", lambda r: r.rand(3)),
        ("RandomNormalLike<seed=7.0, mean=2.0, scale=0.5>(x)", lambda r: r.normal(2, 0.5, X.shape)),
        ("RandomNormal<seed=7.0, shape=[5, 1]>()", lambda r: r.randn(5, 1)),
        ("Bernoulli<seed=7.0>(x)", lambda r: r.rand(*X.shape) < X),
    ],
)
def test_a_seed_gives_numpys_numbers(bench, node, expected):
    bench.write(f"(float[2, 700] x) => (float[] y) {{ y = {node} }}")
    np.testing.assert_allclose(bench.run(x=X)[0], expected(np.random.RandomState(7)), atol=1e-6)


def test_samples_follow_their_probabilities(bench):
    bench.write("(float[] x) => (int32[] y) { y = Multinomial<seed=1.0, sample_size=9000>(x) }")
    chances = np.float32([[0.2, 0, 0.8], [0.5, 0.5, 0]])
    with np.errstate(divide="ignore"):
        samples = bench.run(x=np.log(chances) + 3)[0]
    shares = (samples[:, :, None] == np.arange(3)).mean(1)
    np.testing.assert_allclose(shares, chances, rtol=0.06)


@pytest.mark.parametrize("seed", ["", "<seed=3.0>"])
def test_each_inference_draws_again_and_only_a_seed_repeats_a_run(bench, seed):
    bench.write(f"(float[] x) => (float[] y) {{ y = RandomNormalLike{seed}(x) }}")
    models = vaccelrt.Model(bench.path), vaccelrt.Model(bench.path)
    first, second = ([model.run({"x": X})["y"].tobytes() for _ in range(3)] for model in models)
    assert len(set(first)) == 3
    assert len({*first, *second}) == (3 if seed else 6)


def test_each_turn_of_a_loop_draws_again(bench):
    bench.write(
        """() => (float[] y) {
            y = Loop(n, "") <body = b(int64 i, bool go) => (bool go, float[] r) {
                r = RandomUniform<seed=7.0, shape=[2]>()
            }>
        }""",
        n=np.int64(3),
    )
    np.testing.assert_allclose(bench.run()[0], np.random.RandomState(7).rand(3, 2), atol=1e-6)


def test_a_shape_may_depend_on_a_draw(bench):
    bench.write("""(float[] x) => (float[] y, float[] kept) {
        y = Bernoulli(x) flat = Flatten<axis=0>(y) mask = Cast<to=9>(flat) kept = Compress(y, mask)
    }""")
    y, kept = bench.run(x=X)
    assert kept.tolist() == [1] * int(y.sum())
