# SPDX-License-Identifier: MIT
"""Models. An ONNX file stands where a card takes a compiled one."""

import os
from collections.abc import Callable
from typing import Any

from vaccelrt._ffi import text as _text

from . import _ffi
from ._ffi import lib as _lib

__getattr__ = _ffi.refuse_others(__name__)


def _sizes(function: Callable[..., int], *source: object) -> tuple[int, int, int]:
    work, weight = _ffi.ffi.new("size_t *"), _ffi.ffi.new("size_t *")
    ret = function(*source, work, weight)
    return work[0], weight[0], ret


def query_size(model_path: _ffi.Path) -> tuple[int, int, int]:
    return _sizes(_lib.aclmdlQuerySize, os.fsencode(model_path))


def query_size_from_mem(model: int, model_size: int) -> tuple[int, int, int]:
    return _sizes(_lib.aclmdlQuerySizeFromMem, model, model_size)


def load_from_file(model_path: _ffi.Path) -> tuple[int, int]:
    return _ffi.out(_lib.aclmdlLoadFromFile, os.fsencode(model_path))


def load_from_mem(model: int, model_size: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclmdlLoadFromMem, model, model_size)


def load_from_file_with_mem(
    model_path: _ffi.Path, work_ptr: int, work_size: int, weight_ptr: int, weight_size: int
) -> tuple[int, int]:
    arguments = os.fsencode(model_path), work_ptr, work_size, weight_ptr, weight_size
    return _ffi.out(_lib.aclmdlLoadFromFileWithMem, *arguments, at=1)


def load_from_mem_with_mem(
    model: int, model_size: int, work_ptr: int, work_size: int, weight_ptr: int, weight_size: int
) -> tuple[int, int]:
    arguments = model, model_size, work_ptr, work_size, weight_ptr, weight_size
    return _ffi.out(_lib.aclmdlLoadFromMemWithMem, *arguments, at=2)


def unload(model_id: int) -> int:
    return _lib.aclmdlUnload(model_id)


def execute(model_id: int, input: int, output: int) -> int:
    return _lib.aclmdlExecute(model_id, input, output)


def execute_async(model_id: int, input: int, output: int, stream: int) -> int:
    return _lib.aclmdlExecuteAsync(model_id, input, output, stream)


def create_dataset() -> int:
    return _lib.aclmdlCreateDataset()


def destroy_dataset(dataset: int) -> int:
    return _lib.aclmdlDestroyDataset(dataset)


def add_dataset_buffer(dataset: int, data_buffer: int) -> tuple[int, int]:
    return dataset, _lib.aclmdlAddDatasetBuffer(dataset, data_buffer)


def get_dataset_num_buffers(dataset: int) -> int:
    return _lib.aclmdlGetDatasetNumBuffers(dataset)


def get_dataset_buffer(dataset: int, index: int) -> int:
    return _lib.aclmdlGetDatasetBuffer(dataset, index)


def set_dataset_tensor_desc(dataset: int, tensor_desc: int, index: int) -> tuple[int, int]:
    return dataset, _lib.aclmdlSetDatasetTensorDesc(dataset, tensor_desc, index)


def get_dataset_tensor_desc(dataset: int, index: int) -> int:
    return _lib.aclmdlGetDatasetTensorDesc(dataset, index)


def create_desc() -> int:
    return _lib.aclmdlCreateDesc()


def destroy_desc(model_desc: int) -> int:
    return _lib.aclmdlDestroyDesc(model_desc)


def get_desc(model_desc: int, model_id: int) -> int:
    return _lib.aclmdlGetDesc(model_desc, model_id)


def get_num_inputs(model_desc: int) -> int:
    return _lib.aclmdlGetNumInputs(model_desc)


def get_num_outputs(model_desc: int) -> int:
    return _lib.aclmdlGetNumOutputs(model_desc)


def get_input_size_by_index(model_desc: int, index: int) -> int:
    return _lib.aclmdlGetInputSizeByIndex(model_desc, index)


def get_output_size_by_index(model_desc: int, index: int) -> int:
    return _lib.aclmdlGetOutputSizeByIndex(model_desc, index)


def get_input_name_by_index(model_desc: int, index: int) -> str:
    return _text(_lib.aclmdlGetInputNameByIndex(model_desc, index))


def get_output_name_by_index(model_desc: int, index: int) -> str:
    return _text(_lib.aclmdlGetOutputNameByIndex(model_desc, index))


def get_input_index_by_name(model_desc: int, name: str) -> tuple[int, int]:
    return _ffi.out(_lib.aclmdlGetInputIndexByName, model_desc, os.fsencode(name))


def get_output_index_by_name(model_desc: int, name: str) -> tuple[int, int]:
    return _ffi.out(_lib.aclmdlGetOutputIndexByName, model_desc, os.fsencode(name))


def get_input_data_type(model_desc: int, index: int) -> int:
    return _lib.aclmdlGetInputDataType(model_desc, index)


def get_output_data_type(model_desc: int, index: int) -> int:
    return _lib.aclmdlGetOutputDataType(model_desc, index)


def get_input_format(model_desc: int, index: int) -> int:
    return _lib.aclmdlGetInputFormat(model_desc, index)


def get_output_format(model_desc: int, index: int) -> int:
    return _lib.aclmdlGetOutputFormat(model_desc, index)


def _as_dict(dims: Any) -> dict[str, Any]:
    count = dims.dimCount
    return {"name": _text(dims.name), "dimCount": count, "dims": list(dims.dims[0:count])}


def _dims(function: Callable[..., int], model_desc: int, index: int) -> tuple[dict[str, Any], int]:
    dims, ret = _ffi.out(function, model_desc, index)
    return _as_dict(dims), ret


def get_input_dims(model_desc: int, index: int) -> tuple[dict[str, Any], int]:
    return _dims(_lib.aclmdlGetInputDims, model_desc, index)


get_input_dims_v2 = get_input_dims


def get_output_dims(model_desc: int, index: int) -> tuple[dict[str, Any], int]:
    return _dims(_lib.aclmdlGetOutputDims, model_desc, index)


def get_cur_output_dims(model_desc: int, index: int) -> tuple[dict[str, Any], int]:
    return _dims(_lib.aclmdlGetCurOutputDims, model_desc, index)


def get_dynamic_batch(model_desc: int) -> tuple[dict[str, Any], int]:
    batch, ret = _ffi.out(_lib.aclmdlGetDynamicBatch, model_desc)
    return {"batchCount": batch.batchCount, "batch": list(batch.batch[0 : batch.batchCount])}, ret


def get_dynamic_hw(model_desc: int, index: int) -> tuple[dict[str, Any], int]:
    hw, ret = _ffi.out(_lib.aclmdlGetDynamicHW, model_desc, index)
    return {"hwCount": hw.hwCount, "hw": [list(pair) for pair in hw.hw[0 : hw.hwCount]]}, ret


def get_input_dynamic_gear_count(model_desc: int, index: int) -> tuple[int, int]:
    return _ffi.out(_lib.aclmdlGetInputDynamicGearCount, model_desc, index)


def get_input_dynamic_dims(
    model_desc: int, index: int, gear_count: int
) -> tuple[list[dict[str, Any]], int]:
    gears = _ffi.ffi.new("aclmdlIODims[]", gear_count)
    ret = _lib.aclmdlGetInputDynamicDims(model_desc, index, gears, gear_count)
    return [_as_dict(gear) for gear in gears if gear.dimCount], ret


def set_dynamic_batch_size(model_id: int, dataset: int, index: int, batch_size: int) -> int:
    return _lib.aclmdlSetDynamicBatchSize(model_id, dataset, index, batch_size)


def set_dynamic_hw_size(model_id: int, dataset: int, index: int, height: int, width: int) -> int:
    return _lib.aclmdlSetDynamicHWSize(model_id, dataset, index, height, width)


def set_input_dynamic_dims(model_id: int, dataset: int, index: int, dims: dict[str, Any]) -> int:
    values = _ffi.types.struct("aclmdlIODims", dimCount=dims["dimCount"], dims=dims["dims"])
    return _lib.aclmdlSetInputDynamicDims(model_id, dataset, index, values)
