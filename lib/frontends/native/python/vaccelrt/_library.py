# SPDX-License-Identifier: MIT
"""Calls a C library with plain Python values, through a module that cffi compiled from its headers.

cffi releases the GIL for every call. It wants each pointer as an object of the exact C type,
whereas our interfaces give programs integers, so arguments are converted by their C types:

    a pointer      from an address, None, bytes, a structure, or a list of what it points to
    an integer     wraps around as in C: programs pass -1 for the largest size_t

A pointer comes back as an integer, and a string as bytes or None.
"""

import ctypes
import functools
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import _native

Converter = Callable[[Any], Any]


class ArgumentError(ctypes.ArgumentError, TypeError):
    """An argument of the wrong type. Programs may catch it as either of its bases."""


def _unchanged(value: Any) -> Any:
    return value


def _unboxed(value: Any) -> Any:
    """Programs may give a number as a ctypes object."""
    return value.value if isinstance(value, ctypes._SimpleCData) else value


class Types:
    """The types and the integer constants of a cffi module, and conversions to those types."""

    def __init__(self, module: ModuleType) -> None:
        self.ffi, self.functions = module.ffi, module.lib
        self.constants: dict[str, int] = {
            name: getattr(module.lib, name) for name in dir(module.lib) if name.isupper()
        }
        self.to_c = functools.cache(self._to_c)
        self.from_c = functools.cache(self._from_c)
        self._layout = functools.cache(self._read_layout)

    def _to_c(self, kind: Any) -> Converter:
        if kind.kind in ("pointer", "function"):
            return self._to_pointer(kind)
        if kind.kind == "array":
            item = self.to_c(kind.item)
            return lambda values: [item(value) for value in values]
        if kind.kind in ("struct", "union"):
            return _unchanged
        if kind.cname in ("_Bool", "float", "double"):
            return bool if kind.cname == "_Bool" else _unboxed
        return self._to_integer(kind)

    def _to_integer(self, kind: Any) -> Converter:
        count = 1 << 8 * self.ffi.sizeof(kind)
        low = -count // 2 if int(self.ffi.cast(kind, -1)) < 0 else 0
        high = low + count

        def convert(value: Any) -> int:
            if type(value) is int and low <= value < high:
                return value
            return (operator.index(_unboxed(value)) - low) % count + low

        return convert

    def _to_pointer(self, kind: Any) -> Converter:
        ffi, cast, cdata = self.ffi, self.ffi.cast, self.ffi.CData
        to_struct = kind.kind == "pointer" and kind.item.kind == "struct"

        def convert(value: Any) -> Any:
            if isinstance(value, cdata):
                is_struct = to_struct and ffi.typeof(value) is kind.item
                return ffi.addressof(value) if is_struct else value
            if isinstance(value, int):
                return cast(kind, value)
            if value is None:
                return ffi.NULL
            if isinstance(value, list | tuple):
                return self.array(kind.item, value)
            if isinstance(value, bytes):
                return cast(kind, ffi.from_buffer(value))
            return cast(kind, ctypes.cast(value, ctypes.c_void_p).value or 0)

        return convert

    def _from_c(self, kind: Any) -> Converter:
        ffi = self.ffi
        if kind.cname == "char *":
            return lambda value: ffi.string(value) if value else None
        return self.address if kind.kind in ("pointer", "function") else _unchanged

    def address(self, pointer: Any) -> int:
        return int(self.ffi.cast("uintptr_t", pointer))

    def array(self, item: Any, values: Any) -> Any:
        """A new array of a type, which may be given by name. It keeps no pointer's target alive."""
        item = self.ffi.typeof(item) if isinstance(item, str) else item
        return self.ffi.new(self.ffi.getctype(item, "[]"), list(map(self.to_c(item), values)))

    def _read_layout(self, kind: Any) -> tuple[Any, dict[str, Any], dict[str, int]]:
        """A structure's pointer type, the types of its fields, and their initial values."""
        kind = self.ffi.typeof(kind) if isinstance(kind, str) else kind
        fields = {name: field.type for name, field in kind.fields}
        initial = {"size": self.ffi.sizeof(kind)} if next(iter(fields)) == "size" else {}
        return self.ffi.typeof(self.ffi.getctype(kind, "*")), fields, initial

    def struct(self, kind: Any, /, **values: object) -> Any:
        """A new structure, with its size set if it begins with one.

        It keeps no pointer's target alive, and a part of it, such as an array, does not keep it.
        """
        pointer, fields, initial = self._layout(kind)
        converted = {name: self.to_c(fields[name])(value) for name, value in values.items()}
        return self.ffi.new(pointer, initial | converted)[0]

    def out(self, function: Any, *arguments: object, at: int = -1) -> tuple[Any, Any]:
        """Call a Library's function that has one output parameter: by default, its last.

        Returns the output, and the function's own result.
        """
        kind = function.parameters[at]
        at %= len(arguments) + 1
        if kind.item.kind == "struct":
            output = self.struct(kind.item)
            return output, function(*arguments[:at], output, *arguments[at:])
        output = self.ffi.new(kind)
        result = function(*arguments[:at], output, *arguments[at:])
        return self.from_c(kind.item)(output[0]), result


class Library:
    """The functions of a cffi module. While one blocks, signal handlers run and may raise.

    With `error`, a negative int that a function returns is raised as error(result).
    """

    def __init__(self, types: Types, error: Callable[[int], Exception] | None = None) -> None:
        self._types, self._error = types, error

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self._types.functions, name)
        kind = self._types.ffi.typeof(function)
        converters, from_c = list(map(self._types.to_c, kind.args)), self._types.from_c(kind.result)
        error = self._error if kind.result.cname == "int" else None
        count = len(converters)

        def call(*arguments: object) -> Any:
            try:
                # The further arguments of a variadic function must be cffi's objects already.
                converted = (*map(operator.call, converters, arguments), *arguments[count:])
            except TypeError as cause:
                raise ArgumentError(f"{name}: {cause}") from None
            result = _native.call(function, converted)
            if error and result < 0:
                raise error(result)
            return from_c(result)

        call.parameters = kind.args  # type: ignore[attr-defined]
        setattr(self, name, call)
        return call
