# SPDX-License-Identifier: MIT
"""A big-endian array is converted wherever it is copied, and refused where its memory is used."""

import numpy as np
import pytest

import acl
import qaicrt
import vaccelrt as rt

X = np.arange(8, dtype="f4").reshape(2, 4)
BIG = X.astype(">f4")


@pytest.fixture
def model(small_models):
    return rt.Model(small_models / "affine/affine.onnx")


@pytest.mark.parametrize("code", ["f2", "f4", "f8", "i2", "u4", "i8"])
def test_tensors(code):
    big = X.astype(f">{code}")
    made = [
        rt.tensor(big),
        rt.tensor(big.T.copy().T, pinned=True),
        rt.tensor(X.tolist(), big.dtype),
        rt.empty(big.shape, big.dtype).copy_from(big),
        rt.from_dlpack(big),
        rt.ops.cast(rt.tensor(X), big.dtype),
    ]
    for tensor in made:
        assert (tensor.dtype, tensor.numpy().tolist()) == (big.dtype.name, X.tolist())
    assert rt.full((), 3, big.dtype).numpy() == rt.tensor(np.array(3, big.dtype)).numpy() == 3


def test_models(model):
    inferences = rt.InferenceSet(model, example=BIG)
    with inferences.acquire() as inference:
        inference.write("x", BIG)
        inference.submit()
    with inferences.collect() as inference:
        results = [inference.outputs(), model.run(BIG), model.run({"x": BIG})]
    for result in [*results, inferences.run([BIG])]:
        np.testing.assert_array_equal(result["y"], 2 * X + 1)


def test_acl_converts_where_it_may_copy():
    address, kept = acl.util.numpy_contiguous_to_ptr(BIG.T)
    assert acl.util.ptr_to_bytes(address, kept.nbytes) == X.T.tobytes()
    assert acl.util.numpy_contiguous_to_ptr(X)[0] == X.ctypes.data


def test_memory_that_is_used_in_place_is_refused(model):
    with rt.InferenceSet(model).acquire() as inference:
        for use in (
            acl.util.numpy_to_ptr,
            acl.util.bytes_to_ptr,
            qaicrt.QBuffer,
            lambda array: inference.write(0, memoryview(array)),
            lambda array: inference.set_output(0, array),
        ):
            with pytest.raises(ValueError, match="cannot be big-endian"):
                use(BIG)
