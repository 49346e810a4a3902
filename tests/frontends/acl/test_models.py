# SPDX-License-Identifier: MIT
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import acl

X = np.arange(8, dtype="f4").reshape(2, 4)


def load(card, small_models, name):
    return card.value(acl.mdl.load_from_file(str(small_models / name / f"{name}.onnx")))


def run(card, model, inputs, outputs):
    results = card.dataset(*map(np.zeros_like, outputs))
    card.ok(acl.mdl.execute(model, card.dataset(*inputs), results))
    buffers = (acl.mdl.get_dataset_buffer(results, i) for i in range(len(outputs)))
    return list(map(card.download, buffers, outputs))


def test_onnx_stands_in_for_a_compiled_model(card, small_models, tmp_path, capfd):
    onnx, om = small_models / "affine/affine.onnx", tmp_path / "net.om"
    assert acl.mdl.load_from_file(str(om)) == (0, 100003)
    assert "net.onnx" in acl.get_recent_err_msg()
    om.write_bytes(b"IMOD" + bytes(300))
    assert acl.mdl.load_from_file(str(om)) == (0, 100013)

    shutil.copy(onnx, tmp_path / "net.onnx")
    models = [card.value(acl.mdl.load_from_file(str(om)))]
    assert "net.om is not an ONNX model; using" in capfd.readouterr().err
    om.unlink()
    models.append(card.value(acl.mdl.load_from_file(str(om))))
    assert "net.om is missing; using" in capfd.readouterr().err
    (tmp_path / "net.onnx").rename(om)
    work, weight, ret = acl.mdl.query_size(str(om))
    card.ok(ret)
    memory = card.value(acl.rt.malloc(work, 0)), work, card.value(acl.rt.malloc(weight, 0))
    assert acl.mdl.load_from_file_with_mem(str(om), *memory, weight - 1)[1] == 100000
    models.append(card.value(acl.mdl.load_from_file_with_mem(str(om), *memory, weight)))
    data = onnx.read_bytes()
    models.append(card.value(acl.mdl.load_from_mem(acl.util.bytes_to_ptr(data), len(data))))
    assert not capfd.readouterr().err
    for model in models:
        np.testing.assert_array_equal(run(card, model, [X], [X])[0], 2 * X + 1)


def test_description_and_types(card, small_models):
    model, desc = load(card, small_models, "mixed"), acl.mdl.create_desc()
    card.ok(acl.mdl.get_desc(desc, model))
    assert acl.mdl.get_num_inputs(desc) == acl.mdl.get_num_outputs(desc) == 3
    assert [acl.mdl.get_input_size_by_index(desc, i) for i in range(4)] == [8, 16, 32, 0]
    assert [acl.mdl.get_output_data_type(desc, i) for i in range(3)] == [1, 3, 9]
    assert acl.mdl.get_output_dims(desc, 1) == ({"name": "i2", "dimCount": 1, "dims": [4]}, 0)
    assert acl.mdl.get_input_index_by_name(desc, "l") == (2, 0)
    assert acl.mdl.get_input_index_by_name(desc, "ascend_mbatch_shape_data")[1] == 100000

    inputs = [np.float16([0.5, 1, 2, 3]), np.int32([1, 2, 3, -4]), np.int64([1, 2, 3, 2**60 + 1])]
    for result, value in zip(run(card, model, inputs, inputs), inputs, strict=True):
        np.testing.assert_array_equal(result, value * 2)
    card.ok(acl.mdl.unload(model))
    assert acl.mdl.get_output_name_by_index(desc, 0) == "h2"


def test_unfit_datasets_and_other_contexts_are_refused(card, small_models):
    model, good = load(card, small_models, "affine"), card.dataset(X)
    assert acl.mdl.execute(model, card.dataset(X, X), good) == 100017
    assert acl.mdl.execute(model, good, card.dataset()) == 100018
    assert acl.mdl.execute(model, card.dataset(X[0]), good) == 100000
    assert "input 0 needs 32 bytes, but its buffer has 16" in acl.get_recent_err_msg()
    assert acl.mdl.execute(model + 1, good, good) == 100011
    card.value(acl.rt.create_context(0))
    assert acl.mdl.execute(model, good, good) == 107004


def test_a_fault_spares_the_next_execution(card, small_models):
    model, values = load(card, small_models, "lookup"), np.float32([13, 10])
    assert acl.mdl.execute(model, card.dataset(np.int64([0, 99])), card.dataset(values)) == 507011
    np.testing.assert_array_equal(run(card, model, [np.int64([3, 0])], [values])[0], values)


def test_a_dataset_chooses_open_dimensions(card, small_models):
    model = load(card, small_models, "open")
    for x in X, X.reshape(4, 2), X.reshape(4, 2):
        inputs, outputs = card.dataset(x), card.dataset(X[:0])
        card.value(acl.mdl.set_dataset_tensor_desc(inputs, card.desc(x), 0))
        card.ok(acl.mdl.execute(model, inputs, outputs))
        assert acl.get_tensor_desc_dim(acl.mdl.get_dataset_tensor_desc(outputs, 0), 1) == len(x)
        result = card.download(acl.mdl.get_dataset_buffer(outputs, 0), x.T)
        np.testing.assert_array_equal(result, x.T)


def test_a_refusal_names_the_programs_call(card, small_models):
    model, arrays = load(card, small_models, "mixed"), [np.zeros(4, t) for t in ("f2", "i4", "i8")]
    inputs, outputs = card.dataset(*arrays), card.dataset(*arrays[:2], arrays[1])
    card.value(acl.mdl.set_dataset_tensor_desc(inputs, card.desc(arrays[0]), 0))
    assert acl.mdl.execute(model, inputs, outputs) == 100000
    assert acl.get_recent_err_msg().startswith("aclmdlExecute: output 2 needs 32 bytes")


def test_worker_threads_need_the_context(card, small_models):
    def work(offset):
        without = acl.rt.get_context()[1], acl.rt.malloc(32, 0)[1]
        card.ok(acl.rt.set_context(context))
        for x in np.arange(20, dtype="f4").reshape(-1, 1, 1) + X + offset:
            np.testing.assert_array_equal(run(card, model, [x], [x])[0], 2 * x + 1)
        return without

    model, context = load(card, small_models, "affine"), card.value(acl.rt.get_context())
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        futures = first.submit(work, 0), second.submit(work, 100)
        assert [future.result() for future in futures] == [(107002, 107002)] * 2
