# SPDX-License-Identifier: MIT
"""The protocol buffer that qaicrt.Qpc.getIoDescriptor() gives. io_descriptor.hpp writes it."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

BUFFER_IO_TYPE_INPUT = 0
BUFFER_IO_TYPE_OUTPUT = 1

FLOAT_TYPE = 0
FLOAT_16_TYPE = 1
INT8_Q_TYPE = 2
UINT8_Q_TYPE = 3
INT16_Q_TYPE = 4
INT32_Q_TYPE = 5
INT32_I_TYPE = 6
INT64_I_TYPE = 7
INT8_TYPE = 8
FLOAT_64_TYPE = 10
BFLOAT16_TYPE = 11

# Each message's fields, numbered from 1. A type in brackets is repeated.
_MESSAGES = {
    "IoShape": {"type": "int32", "dims": "[int64]"},
    "IoShapes": {"shapes": "[IoShape]"},
    "IoBinding": {
        "type": "int32",
        "dims": "[int64]",
        "name": "string",
        "index": "uint32",
        "size": "uint64",
        "dir": "int32",
        "is_partial_buf_allowed": "bool",
    },
    "IoSet": {"name": "string", "bindings": "[IoBinding]"},
    "IoDesc": {"selected_set": "IoSet", "allowed_shapes": "[IoShapes]"},
}


def _describe() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name="QAicApi.proto", package="aicapi", syntax="proto3"
    )
    for message, fields in _MESSAGES.items():
        add = file.message_type.add(name=message).field.add
        for number, (name, written) in enumerate(fields.items(), 1):
            kind = written.strip("[]")
            label = kinds.LABEL_OPTIONAL if kind == written else kinds.LABEL_REPEATED
            field = add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".aicapi.{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    # A pool of its own, so that these names collide with no other package's.
    return descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())


DESCRIPTOR = _describe()
IoShape, IoShapes, IoBinding, IoSet, IoDesc = (
    message_factory.GetMessageClass(DESCRIPTOR.message_types_by_name[name]) for name in _MESSAGES
)


def __getattr__(name: str) -> Any:
    raise AttributeError(f"vaccel does not offer QAicApi_pb2.{name}")
