# SPDX-License-Identifier: MIT
"""What describes tensors, buffers, operators and models gives back what it was told."""

import numpy as np
import pytest

import acl

INVALID = 100000
NCHW, NHWC, ND = 0, 1, 2
X = np.arange(8, dtype="f4").reshape(2, 4)


def test_the_library_describes_itself():
    *version, ret = acl.get_version()
    names = (f"ACL_{part}_VERSION" for part in ("MAJOR", "MINOR", "PATCH"))
    assert (version, ret) == ([acl._ffi.types.constants[name] for name in names], 0)
    assert acl.get_soc_name() == "vaccel"
    assert [acl.data_type_size(code) for code in (0, 1, 4, 9, -1)] == [4, 2, 1, 8, 0]


def test_a_data_buffer():
    buffer = acl.create_data_buffer(None, 0)
    assert (acl.get_data_buffer_addr(buffer), acl.get_data_buffer_size(buffer)) == (0, 0)
    assert acl.update_data_buffer(buffer, X.ctypes.data, 32) == 0
    assert acl.get_data_buffer_addr(buffer) == X.ctypes.data
    assert acl.get_data_buffer_size(buffer) == acl.get_data_buffer_size_v2(buffer) == 32
    assert acl.update_data_buffer(buffer, X.ctypes.data, 2**33) == 0
    assert acl.get_data_buffer_size_v2(buffer) == 2**33
    assert (acl.destroy_data_buffer(buffer), acl.destroy_data_buffer(buffer)) == (0, INVALID)


def test_a_tensor_descriptor():
    desc = acl.create_tensor_desc(1, [2, 3, 4], ND)
    assert (acl.get_tensor_desc_type(desc), acl.get_tensor_desc_format(desc)) == (1, ND)
    assert (acl.get_tensor_desc_size(desc), acl.get_tensor_desc_element_count(desc)) == (48, 24)
    assert (acl.get_tensor_desc_num_dims(desc), acl.get_tensor_desc_name(desc)) == (3, "")

    acl.set_tensor_desc_name(desc, "entrée")
    assert acl.set_tensor_format(desc, NHWC) == acl.set_tensor_shape(desc, [1, 5, -1, 2]) == 0
    assert (acl.get_tensor_desc_name(desc), acl.get_tensor_desc_format(desc)) == ("entrée", NHWC)
    assert [acl.get_tensor_desc_dim_v2(desc, i) for i in (1, 2)] == [(5, 0), (-1, 0)]
    assert acl.set_tensor_shape_range(desc, [[1, 1], [5, 5], [2, 9], [2, 2]]) == 0
    assert acl.get_tensor_desc_dim_range(desc, 2, 2) == ([2, 9], 0)
    assert acl.get_tensor_desc_dim_range(desc, 4, 2)[1] == INVALID
    assert acl.set_tensor_shape_range(desc, [[1, 1]]) == INVALID
    assert acl.destroy_tensor_desc(desc) == 0
    assert acl.set_tensor_format(desc, ND) == INVALID


@pytest.mark.parametrize(
    ("setter", "value", "name", "attribute", "expected"),
    [
        (acl.op.set_attr_data_type, 3, "Cast", "dst_type", X.astype("i4")),
        (acl.op.set_attr_list_data_type, [9], "Cast", "dst_type", X.astype("i8")),
        (acl.op.set_attr_list_float, [2.5], "Muls", "value", X * 2.5),
        (acl.op.set_attr_list_bool, [True, False], "TransposeD", "perm", X.T),
    ],
)
def test_an_attribute_reaches_its_operator(card, setter, value, name, attribute, expected):
    attr, output = acl.op.create_attr(), card.upload(np.zeros_like(expected))
    card.ok(setter(attr, attribute, value))
    operands = [card.desc(X)], [card.upload(X)], [card.desc(expected)], [output]
    card.ok(acl.op.execute(name, *operands, attr, card.stream))
    card.ok(acl.rt.synchronize_stream(card.stream))
    np.testing.assert_array_equal(card.download(output, expected), expected)


@pytest.mark.parametrize(
    ("setter", "value"),
    [(acl.op.set_attr_list_string, ["a", "é"]), (acl.op.set_attr_list_list_int, [[1, 2], []])],
)
def test_an_attribute_that_no_operator_takes_is_no_number(card, setter, value):
    attr, operands = acl.op.create_attr(), ([card.desc(X)], [card.upload(X)]) * 2
    card.ok(setter(attr, "unknown", value) or setter(attr, "empty", []))
    card.ok(acl.op.execute("Relu", *operands, attr, card.stream))
    card.ok(setter(attr, "value", value))
    assert acl.op.execute("Muls", *operands, attr, card.stream) == 100023
    acl.op.destroy_attr(attr)
    assert setter(attr, "value", value) == INVALID


def test_compiled_operators_are_not_needed(card):
    assert acl.op.load(acl.util.bytes_to_ptr(b"IMOD"), 4) == acl.op.set_compile_flag(1) == 0
    assert acl.op.load(0, 0) == acl.op.set_compile_flag(2) == INVALID


def test_a_handle_for_a_cast_and_a_half_precision_product(card):
    half = X.astype("f2")
    handle = card.value(acl.op.create_handle_for_cast(card.desc(X), card.desc(half), 0))
    target, product = card.upload(np.zeros_like(half)), card.upload(np.ones((2, 2), "f2"))
    card.ok(acl.op.execute_with_handle(handle, [card.upload(X)], [target], card.stream))
    scales = card.upload(np.float16(2)), card.upload(np.float16(3))
    a, c, alpha, beta = map(acl.get_data_buffer_addr, (target, product, *scales))
    card.ok(acl.blas.hgemm(0, 1, 0, 2, 2, 4, alpha, a, -1, a, -1, beta, c, -1, 0, card.stream))
    card.ok(acl.rt.synchronize_stream(card.stream))
    expected = 2 * half @ half.T + 3
    np.testing.assert_array_equal(card.download(product, expected), expected)


def test_a_model_description(card, small_models):
    model = card.value(acl.mdl.load_from_file(small_models / "mixed/mixed.onnx"))
    desc = acl.mdl.create_desc()
    card.ok(acl.mdl.get_desc(desc, model))
    assert [acl.mdl.get_input_name_by_index(desc, i) for i in range(4)] == ["h", "i", "l", ""]
    assert [acl.mdl.get_input_data_type(desc, i) for i in range(4)] == [1, 3, 9, -1]
    assert [acl.mdl.get_output_size_by_index(desc, i) for i in range(4)] == [8, 16, 32, 0]
    assert acl.mdl.get_input_format(desc, 0) == acl.mdl.get_output_format(desc, 0) == ND
    assert acl.mdl.get_input_dims(desc, 2) == ({"name": "l", "dimCount": 1, "dims": [4]}, 0)
    assert acl.mdl.get_output_index_by_name(desc, "i2") == (1, 0)
    assert acl.mdl.get_output_index_by_name(desc, "i")[1] == INVALID
    assert acl.mdl.get_dynamic_batch(desc) == ({"batchCount": 0, "batch": []}, 0)
    assert acl.mdl.get_dynamic_hw(desc, -1) == ({"hwCount": 0, "hw": []}, 0)
    assert acl.mdl.get_input_dynamic_gear_count(desc, -1) == (0, 0)
    assert (acl.mdl.destroy_desc(desc), acl.mdl.destroy_desc(desc)) == (0, INVALID)


def test_a_model_from_memory_runs_on_a_stream_and_tells_its_shapes(card, small_models):
    path = small_models / "open/open.onnx"
    data = path.read_bytes()
    source = acl.util.bytes_to_ptr(data), len(data)
    work, weight, ret = sizes = acl.mdl.query_size_from_mem(*source)
    assert (ret, sizes) == (0, acl.mdl.query_size(path))
    memory = card.value(acl.rt.malloc(work + 1, 0)), work, card.value(acl.rt.malloc(weight + 1, 0))
    model = card.value(acl.mdl.load_from_mem_with_mem(*source, *memory, weight))

    inputs, outputs, desc = card.dataset(X), card.dataset(X), acl.mdl.create_desc()
    card.value(acl.mdl.set_dataset_tensor_desc(inputs, card.desc(X), 0))
    card.ok(acl.mdl.execute_async(model, inputs, outputs, card.stream))
    card.ok(acl.rt.synchronize_stream(card.stream) or acl.mdl.get_desc(desc, model))
    assert card.value(acl.mdl.get_cur_output_dims(desc, 0))["dims"] == [4, 2]
    np.testing.assert_array_equal(card.download(acl.mdl.get_dataset_buffer(outputs, 0), X.T), X.T)
    assert acl.mdl.get_dataset_num_buffers(inputs) == 1
    assert (acl.mdl.destroy_dataset(inputs), acl.mdl.destroy_dataset(inputs)) == (0, INVALID)
