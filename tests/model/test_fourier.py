# SPDX-License-Identifier: MIT
"""DFT and STFT against NumPy, in each way that a length can be split."""

import numpy as np
import pytest

TYPES = {np.float16: ("float16", 2e-3), np.float32: ("float", 3e-6), np.float64: ("double", 1e-13)}


def as_complex(x):
    x = x.astype(float)
    return x[..., 0] + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def assert_near(ours, expected, tolerance):
    assert ours.shape == (*expected.shape, 2)
    largest = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(as_complex(ours), expected, 0, tolerance * largest)


# Direct; one split and two; a prime; a split with a short prime and a long one; no small factor.
@pytest.mark.parametrize("length", [1, 7, 512, 513, 4096, 44100, 521, 6 * 509, 2 * 1031, 67 * 71])
@pytest.mark.parametrize("parts", [1, 2])
def test_any_length(bench, rand, length, parts):
    x = rand(3, length, parts)
    bench.write("(float[] x) => (float[] y, float[] z) { y = DFT(x) z = DFT<inverse=1>(x) }")
    forward, inverse = bench.run(x=x)
    assert_near(forward, np.fft.fft(as_complex(x)), 3e-6)
    assert_near(inverse, np.fft.ifft(as_complex(x)), 3e-6)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("samples", "length"), [(9, 30), (700, 1000), (700, 601), (0, 600)])
def test_one_side_of_a_signal_that_is_cut_or_filled(bench, rand, dtype, samples, length):
    (name, tolerance), x = TYPES[dtype], rand(2, samples, 3, 1).astype(dtype)
    text = f"({name}[] x) => ({name}[] y) {{ y = DFT<axis=1, onesided=1>(x, n) }}"
    bench.write(text, n=np.int64(length))
    filled = np.pad(x[..., 0].astype(float), [(0, 0), (0, length), (0, 0)])
    assert_near(bench.run(x=x)[0], np.fft.rfft(filled, length, 1), tolerance)


@pytest.mark.parametrize("length", [400, 2048, 1009])
def test_frames_with_a_window(bench, rand, length):
    x, window = rand(2, 5000, 1), rand(length)
    bench.write("(float[] x) => (float[] y) { y = STFT(x, hop, w) }", hop=np.int64(300), w=window)
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x).real, length, 1)[:, ::300]
    assert_near(bench.run(x=x)[0], np.fft.rfft(frames * window), 3e-6)


def test_an_empty_batch(bench, rand):
    bench.write("(float[] x) => (float[] y) { y = DFT(x) }")
    assert bench.run(x=rand(0, 1042, 2))[0].shape == (0, 1042, 2)


def test_what_is_no_signal_is_refused(bench, rand):
    bench.write("(float[] x) => (float[] y) { y = DFT(x) }")
    assert "last dimension must be 1 or 2" in bench.refusal(x=rand(1, 8, 3))
