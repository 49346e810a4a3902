# SPDX-License-Identifier: MIT
import numpy as np
import pytest

import acl

TYPES = {"float32": 0, "float16": 1, "int32": 3, "uint8": 4, "int64": 9, "float64": 11, "bool": 12}
TYPES |= {"int8": 2}


class Card:
    """What every ACL program writes for itself."""

    def __init__(self):
        self.stream = self.value(acl.rt.create_stream())

    @staticmethod
    def ok(ret):
        assert ret == 0, acl.get_recent_err_msg()

    def value(self, pair):
        self.ok(pair[1])
        return pair[0]

    def desc(self, array, format=2):
        return acl.create_tensor_desc(TYPES[array.dtype.name], list(array.shape), format)

    def upload(self, array):
        """A data buffer that holds an array."""
        data = array.tobytes()
        pointer = self.value(acl.rt.malloc(len(data), 0)) if data else 0
        self.ok(acl.rt.memcpy(pointer, len(data), acl.util.bytes_to_ptr(data), len(data), 1))
        return acl.create_data_buffer(pointer, len(data))

    def download(self, buffer, like):
        result, size = np.empty(like.shape, like.dtype), like.nbytes
        source = acl.get_data_buffer_addr(buffer)
        self.ok(acl.rt.memcpy(acl.util.numpy_to_ptr(result), size, source, size, 2))
        return result

    def dataset(self, *arrays):
        dataset = acl.mdl.create_dataset()
        for array in arrays:
            self.value(acl.mdl.add_dataset_buffer(dataset, self.upload(array)))
        return dataset


@pytest.fixture
def card():
    assert acl.init() == acl.rt.set_device(0) == 0
    yield Card()
    assert acl.rt.reset_device(0) == acl.finalize() == 0


class Aclnn:
    """aclnn's C calls. Arrays and lists become descriptors, and so do numbers where one is due."""

    def __init__(self, card):
        self.card, self.lib = card, acl._ffi.lib

    def tensor(self, array, type=None, format=2):
        """A copy on the device, with the same strides. Returns the descriptor and a reader."""
        base = array.base if isinstance(array.base, np.ndarray) else array
        buffer, size = self.card.upload(base.ravel("K")), array.itemsize
        offset = array.ctypes.data - base.ctypes.data
        shape, strides = list(array.shape), [stride // size for stride in array.strides]
        type = TYPES[array.dtype.name] if type is None else type
        address = acl.get_data_buffer_addr(buffer)
        name = self.lib.aclCreateTensor(
            shape, len(shape), type, strides, offset // size, format, [base.size], 1, address
        )

        def read():
            data = self.card.download(buffer, base)
            return np.ndarray(array.shape, array.dtype, data, offset, array.strides)

        return name, read

    def convert(self, value, kind):
        if value is None or kind.kind != "pointer":
            return value
        if kind.item.cname.endswith("aclScalar"):
            array = np.asarray(value, "f4" if type(value) is float else None)
            return self.lib.aclCreateScalar(array.tobytes(), TYPES[array.dtype.name])
        if kind.item.cname.endswith("aclIntArray"):
            return self.lib.aclCreateIntArray(value, len(value))
        if kind.item.cname.endswith("aclTensorList"):
            return self.lib.aclCreateTensorList([self.tensor(x)[0] for x in value], len(value))
        if isinstance(value, np.ndarray):
            name, self.readers[id(value)] = self.tensor(value)
            return name
        return value

    def prepare(self, name, *values):
        """The first step. Returns its status, the workspace's size and the executor."""
        first = getattr(self.lib, f"aclnn{name}GetWorkspaceSize")
        size, executor = acl._ffi.ffi.new("uint64_t *"), acl._ffi.ffi.new("aclOpExecutor **")
        self.readers = {}
        pairs = zip(values, first.parameters[:-2], strict=True)
        status = first(*(self.convert(value, kind) for value, kind in pairs), size, executor)
        return status, size[0], executor[0]

    def queue(self, name, *values, stream=None):
        status, size, executor = self.prepare(name, *values)
        self.card.ok(status)
        workspace = self.card.value(acl.rt.malloc(size, 0)) if size else 0
        second = getattr(self.lib, f"aclnn{name}")
        self.card.ok(second(workspace, size, executor, stream or self.card.stream))

    def read(self, array):
        """What the last operator left in the copy of one of its arrays."""
        self.card.ok(acl.rt.synchronize_stream(self.card.stream))
        return self.readers[id(array)]()


@pytest.fixture
def aclnn(card):
    return Aclnn(card)
