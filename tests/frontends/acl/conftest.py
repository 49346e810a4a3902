# SPDX-License-Identifier: MIT
import numpy as np
import pytest

import acl

TYPES = {"float32": 0, "float16": 1, "int32": 3, "uint8": 4, "int64": 9, "float64": 11, "bool": 12}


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
