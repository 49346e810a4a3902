# SPDX-License-Identifier: MIT
"""ctypes declarations, read from the C headers in this package so that none is written twice.

It understands the C that those headers use, and no more. Every pointer but a string is a c_void_p.
"""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

PREFIX = Path(__file__).parent

_SCALARS: dict[str, Any] = {
    "void": None,
    "unsigned int": ctypes.c_uint,
    **{name: getattr(ctypes, f"c_{name}") for name in ("bool", "char", "int", "float", "double")},
    "size_t": ctypes.c_size_t,
    "VACCEL_HANDLE": ctypes.c_uint64,
    **{
        name: getattr(ctypes, f"c_{sign}int{bits}")
        for bits in (8, 16, 32, 64)
        for sign, kernel in (("", "s"), ("u", "u"))
        for name in (f"{sign}int{bits}_t", f"__{kernel}{bits}")
    },
}
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_NUMBER = re.compile(r"^#define (\w+) \(?(-?\w+?)U?(?: << (\d+))?\)?\s*$", re.MULTILINE)
_ENUM = re.compile(r"enum ?\w* \{([^}]*)\} ?(\w*)")
_RECORD = re.compile(r"(struct|union) ?(\w*) \{([^{}]*)\}")
_TYPEDEF = re.compile(r"typedef (?:([^;(]+);|[^;(]+\(\*(\w+)\))")
_DECLARATOR = re.compile(r"(.*?)\s*(\w+)((?:\[\w*\])*)", re.DOTALL)


class Interface:
    """A shared library, with the constants, structures and functions of its headers."""

    def __init__(self, library: str, *patterns: str) -> None:
        self._library = ctypes.CDLL(str(next(PREFIX.glob(f"lib/{library}.so.*"))))
        paths = (path for pattern in patterns for path in sorted(PREFIX.glob(f"include/{pattern}")))
        self._text = _COMMENT.sub("", "".join(path.read_text() for path in paths))
        self.constants = {
            name: int(value, 0) << int(shift or 0)
            for name, value, shift in _NUMBER.findall(self._text)
            if value[0] in "-0123456789"
        }
        self.types = dict(_SCALARS)
        for body, name in _ENUM.findall(self._text):
            self._read_enum(body)
            self.types[name or "enum"] = ctypes.c_int
        for plain, callback in _TYPEDEF.findall(self._text):
            if callback:
                self.types[callback] = ctypes.c_void_p
            elif not plain.startswith(("struct", "enum")):
                name, kind = self._declaration(plain)
                self.types[name] = kind
        # Innermost first: each body gives way to the name of its type.
        while match := _RECORD.search(self._text):
            name = self._read_record(*match.groups())
            self._text = f"{self._text[: match.start()]}{name}{self._text[match.end() :]}"

    def _read_enum(self, body: str) -> None:
        value = -1
        for name, given in re.findall(r"(\w+)(?: = (-?\w+))?", body):
            self.constants[name] = value = int(given, 0) if given else value + 1

    def _read_record(self, keyword: str, tag: str, body: str) -> str:
        fields, anonymous = [], []
        for member in filter(None, map(str.strip, body.replace("\\", "").split(";"))):
            if member in self.types:
                anonymous.append(member)
                fields.append((member, self.types[member]))
            else:
                fields.append(self._declaration(member))
        tag = tag or f"_{keyword}{len(self.types)}"
        base = ctypes.Union if keyword == "union" else ctypes.Structure
        self.types[tag] = type(tag, (base,), {"_anonymous_": anonymous, "_fields_": fields})
        return tag

    def _type(self, text: str) -> Any:
        text = re.sub(r"\b(const|struct)\b ?", "", text).strip()
        if "*" in text:
            return ctypes.c_char_p if text == "char *" else ctypes.c_void_p
        return ctypes.c_int if text.startswith("enum ") else self.types[text]

    def _declaration(self, text: str) -> tuple[str, Any]:
        if sum_ := re.search(r"\[(\w+) \+ (\d+)\]", text):
            text = text.replace(sum_[0], f"[{self.constants[sum_[1]] + int(sum_[2])}]")
        match = _DECLARATOR.fullmatch(text.strip())
        assert match, text
        kind = self._type(match[1])
        for size in reversed(re.findall(r"\w+", match[3])):
            kind *= self.constants.get(size) or int(size)
        return match[2], kind

    def function(self, name: str) -> Callable[..., Any]:
        """A new ctypes function, with the prototype that the headers give it.

        Of a variadic one, only the fixed parameters are typed.
        """
        match = re.search(rf"^([\w ]+[ *]){name}\(([^;]*)\);", self._text, re.MULTILINE)
        if not match:
            raise AttributeError(f"no header declares {name}")
        function = self._library[name]
        function.restype = self._type(match[1])
        function.argtypes = [
            ctypes.c_void_p if "[" in parameter else self._declaration(parameter)[1]
            for parameter in match[2].split(",")
            if parameter.strip() not in ("void", "...")
        ]
        return function
