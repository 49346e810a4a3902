# SPDX-License-Identifier: MIT
"""The cffi modules: what they take from the headers, and how arguments are converted."""

import ctypes
import importlib
import subprocess
import sys
import sysconfig

import numpy as np
import pytest

import acl
import vaccelrt as rt
from vaccelrt import _ffi
from vaccelrt._library import Library, Types

HEADER = """
#include <stdbool.h>
#include <vaccel/tensor.h>
#define SAMPLE_FLAG (1U << 4)
#define SAMPLE_NAME "text"
struct sample { uint32_t size; int (*twice)(int); };
_Static_assert(sizeof(struct sample) == 16, "");
static inline struct vaccel_op sample_op(const struct sample *sample, bool flag)
{
	return (struct vaccel_op){ .flags = flag, .reduce.axes = sample->twice(sample->size) };
}
"""


def test_a_new_header_needs_no_declaration_by_hand(root, build, tmp_path, monkeypatch):
    (tmp_path / "sample.h").write_text(HEADER)
    (tmp_path / "include").symlink_to(root / "include")
    compiler = "cc -I. -Iinclude -Iinclude/uapi"
    declare = sys.executable, root / "tools/wheel/declare.py", compiler, "sample", "sample.c"
    subprocess.run([*declare, "sample.h"], cwd=tmp_path, check=True)
    flags = "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", f"-L{build}/lib"
    command = *compiler.split(), *flags, "sample.c", "-lvaccelrt", "-o", "sample.so"
    subprocess.run(command, cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    types = Types(importlib.import_module("sample"))
    twice = types.ffi.callback("int(int)", lambda number: 2 * number)
    op = Library(types).sample_op(types.struct("struct sample", twice=twice), 7)
    assert (op.flags, op.reduce.axes, types.constants["SAMPLE_FLAG"]) == (1, 32, 16)


def test_every_exported_function_can_be_called(build):
    command = "nm", "--dynamic", "--defined-only", build / "lib/libvaccelrt.so"
    symbols = map(str.split, subprocess.check_output(command, text=True).splitlines())
    names = [name.partition("@")[0] for _, kind, name in symbols if kind == "T"]
    assert len(names) > 100
    # Not _ffi.lib, whose attributes count as the functions that tests have called.
    library = Library(_ffi.types)
    assert [name for name in names if not hasattr(library, name)] == []


def test_no_c_is_parsed_at_import():
    source = "import sys, acl, vaccelrt.ops; print({'cffi', 'pycparser'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "set()\n"


def test_an_address_is_an_int_and_may_be_given_in_other_forms():
    array = np.zeros(4, "u1")
    for address in array.ctypes.data, array.ctypes.data_as(ctypes.c_void_p):
        buffer = acl.create_data_buffer(address, np.int64(4))
        assert type(buffer) is int
        assert acl.get_data_buffer_addr(buffer) == array.ctypes.data
        assert acl.update_data_buffer(buffer, None, ctypes.c_size_t(0)) == 0
        assert acl.get_data_buffer_addr(buffer) == 0
        assert acl.destroy_data_buffer(buffer) == 0


def test_a_negative_number_wraps_around_and_a_wrong_type_is_refused():
    buffer = acl.create_data_buffer(8, -1)
    assert acl.get_data_buffer_size_v2(buffer) == 2**64 - 1
    assert acl.destroy_data_buffer(buffer) == 0
    with pytest.raises(rt.InvalidArgument):
        rt.Stream(depth=-1)
    for arguments in (8, 1.5), (1.5, 8):
        with pytest.raises(ctypes.ArgumentError):
            acl.create_data_buffer(*arguments)
