# SPDX-License-Identifier: MIT
"""Dynamic batch sizes, image sizes and dimensions."""

import numpy as np
import onnx.parser
import pytest

import acl
from acl import mdl

GEAR_INPUT = "ascend_mbatch_shape_data"
INVALID, INPUT_NOT_MATCH, NOT_DYNAMIC = 100000, 100017, 100019

# No window of this one fits an image of one pixel.
POOLED = """pooled (float[1, 2, h, w] x) => (float[1, 2, oh, ow] y) {
    y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
}"""
LARGEST = """largest (float[n, 3] x, float[n, m] z) => (float[n, 1] y) {
    both = Concat <axis = 1> (x, z)
    y = ReduceMax <axes = [1]> (both)
}"""
IMAGES = "images (float[n, h, w, 3] x) => (float[n, h, w, 3] y) { y = Neg(x) }"


class Model:
    def __init__(self, card, graph):
        text = f'<ir_version: 8, opset_import: ["" : 17]> {graph}'
        data = onnx.parser.parse_model(text).SerializeToString()
        self.card, self.desc = card, mdl.create_desc()
        self.id, self.status = mdl.load_from_mem(acl.util.bytes_to_ptr(data), len(data))
        if not self.status:
            card.ok(mdl.get_desc(self.desc, self.id))
            self.index = card.value(mdl.get_input_index_by_name(self.desc, GEAR_INPUT))

    def inputs(self, *arrays):
        return self.card.dataset(
            *arrays, np.zeros(mdl.get_input_size_by_index(self.desc, self.index), "u1")
        )

    def check(self, inputs, expected):
        assert mdl.get_cur_output_dims(self.desc, 0)[0]["dims"] == list(expected.shape)
        outputs = self.card.dataset(np.zeros_like(expected))
        self.card.ok(mdl.execute(self.id, inputs, outputs))
        result = self.card.download(mdl.get_dataset_buffer(outputs, 0), expected)
        np.testing.assert_array_equal(result, expected)


def counting(*shape):
    return np.arange(np.prod(shape), dtype="f4").reshape(shape)


def test_declared_batch_sizes_describe_the_model_as_a_card_does(card, monkeypatch):
    monkeypatch.setenv("VACCEL_ACL_DYNAMIC_BATCH_SIZE", "1, 8,2,3,4,5")
    model = Model(card, LARGEST)
    assert mdl.get_dynamic_batch(model.desc) == ({"batchCount": 6, "batch": [1, 8, 2, 3, 4, 5]}, 0)
    assert mdl.get_dynamic_hw(model.desc, -1) == ({"hwCount": 0, "hw": []}, 0)
    assert (mdl.get_num_inputs(model.desc), model.index) == (3, 2)
    assert mdl.get_input_name_by_index(model.desc, 2) == GEAR_INPUT
    assert mdl.get_input_dims(model.desc, 0)[0]["dims"] == [-1, 3]
    assert mdl.get_input_size_by_index(model.desc, 0) == 96
    assert mdl.get_output_size_by_index(model.desc, 0) == 32

    x, z = counting(8, 3), 20 - counting(8, 1)
    inputs, outputs = model.inputs(x, z), card.dataset(z)
    assert mdl.execute(model.id, inputs, outputs) == INVALID
    assert "no gear has been chosen" in acl.get_recent_err_msg()
    assert mdl.execute(model.id, card.dataset(x, z), outputs) == INPUT_NOT_MATCH
    assert mdl.set_dynamic_batch_size(model.id, inputs, 2, 6) == INVALID
    assert mdl.set_dynamic_batch_size(model.id, inputs, 0, 2) == INVALID
    assert mdl.set_dynamic_hw_size(model.id, inputs, 2, 2, 2) == NOT_DYNAMIC
    for size in 1, 2, 3, 2, 4, 5, 8, 1:
        card.ok(mdl.set_dynamic_batch_size(model.id, inputs, 2, size))
        model.check(inputs, np.hstack([x, z]).max(1, keepdims=True)[:size])


def test_declared_image_sizes(card, monkeypatch):
    monkeypatch.setenv("VACCEL_ACL_DYNAMIC_BATCH_SIZE", "1,2")
    monkeypatch.setenv("VACCEL_ACL_DYNAMIC_IMAGE_SIZE", "2,6;4,4")
    model = Model(card, POOLED)
    assert mdl.get_dynamic_hw(model.desc, -1)[0]["hw"] == [[2, 6], [4, 4]]
    for height, width in (2, 6), (4, 4):
        x = counting(1, 2, height, width)
        inputs = model.inputs(x)
        card.ok(mdl.set_dynamic_hw_size(model.id, inputs, model.index, height, width))
        model.check(inputs, x[..., 1::2, 1::2])
    assert Model(card, IMAGES).status == INVALID
    assert "both VACCEL_ACL_DYNAMIC_BATCH_SIZE and" in acl.get_recent_err_msg()


def test_declared_dimensions(card, monkeypatch):
    monkeypatch.setenv("VACCEL_ACL_DYNAMIC_DIMS", "1,1,4;2,2,1")
    model = Model(card, LARGEST)
    count = card.value(mdl.get_input_dynamic_gear_count(model.desc, -1))
    gears = card.value(mdl.get_input_dynamic_dims(model.desc, -1, count))
    assert [gear["dims"] for gear in gears] == [[1, 3, 1, 4], [2, 3, 2, 1]]
    inputs = model.inputs(counting(2, 3), np.float32([9, 0]))
    for dims in [2, 4, 2, 1], [2, 3, 2], [2, 3, 2, 4]:
        wrong = {"dimCount": len(dims), "dims": dims}
        assert mdl.set_input_dynamic_dims(model.id, inputs, 2, wrong) == INVALID
    card.ok(mdl.set_input_dynamic_dims(model.id, inputs, 2, gears[1]))
    model.check(inputs, np.float32([[9], [5]]))


def test_with_no_gears_declared_any_size_may_be_chosen(card):
    model, x = Model(card, IMAGES), counting(2, 5, 4, 3)
    assert (mdl.get_num_inputs(model.desc), mdl.get_input_size_by_index(model.desc, 0)) == (1, 12)
    for inputs in card.dataset(x), model.inputs(x):
        card.ok(mdl.set_dynamic_batch_size(model.id, inputs, model.index, 2))
        card.ok(mdl.set_dynamic_hw_size(model.id, inputs, model.index, 5, 4))
        model.check(inputs, -x)
    assert mdl.set_dynamic_batch_size(model.id, inputs, model.index, 0) == INVALID


@pytest.mark.parametrize("text", ["1,", "1;2", "0", "two", "1" + ",1" * 128])
def test_a_malformed_list_is_refused(card, monkeypatch, text):
    monkeypatch.setenv("VACCEL_ACL_DYNAMIC_BATCH_SIZE", text)
    assert Model(card, LARGEST).status == INVALID
    assert 'must be like "1,2,4"' in acl.get_recent_err_msg()
