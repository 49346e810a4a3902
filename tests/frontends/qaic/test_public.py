# SPDX-License-Identifier: MIT
"""The small members of qaicrt, and the data types as programs of each age use them."""

import subprocess

import numpy as np
import onnx.parser
import pytest

import qaicrt
import vaccelrt
from qaicrt import BufferDataTypeEnum, QBuffer, QLogLevel, QStatus

OK = QStatus.QS_SUCCESS


def test_a_logger_can_be_silenced(capsys):
    util = qaicrt.Util()
    for kind in qaicrt.Context, qaicrt.InferenceSet, qaicrt.Qpc, qaicrt.Util:
        assert issubclass(kind, qaicrt.Logger)
    assert qaicrt.Logger().getLogLevel() == QLogLevel.QL_ERROR
    assert util.lockDevice(0, True, False) == QStatus.QS_UNSUPPORTED
    assert "qaicrt: lockDevice: vaccel does not offer" in capsys.readouterr().err
    assert (util.setLogLevel(QLogLevel.QL_OFF), util.getLogLevel()) == (OK, QLogLevel.QL_OFF)
    util.lockDevice(0, True, False)
    assert not capsys.readouterr().err


def test_versions_and_ids():
    status, major, minor, patch, variant = qaicrt.Util().getAicVersion()
    assert (status, f"{major}.{minor}.{patch}", variant) == (OK, vaccelrt.__version__, "vaccel")
    assert qaicrt.Util().checkLibraryVersion() == OK
    first, second = qaicrt.Context(), qaicrt.Context()
    assert first.getId() == first.getId() != second.getId()


def test_an_exec_obj_takes_the_buffers_of_a_vector(small_models):
    qpc, properties = qaicrt.Qpc(small_models / "affine"), qaicrt.InferenceSetProperties
    inferences = qaicrt.InferenceSet(qaicrt.Context(), qpc, 0, 1, 1, properties.defaultProperties())
    x, y = np.arange(8, dtype="f4"), np.zeros(8, "f4")
    vector, buffers = qaicrt.InferenceVector(qpc), [QBuffer(x), QBuffer(y)]
    assert (vector.setBuffers(buffers[:1]), vector.setBuffers(buffers)) == (QStatus.QS_INVAL, OK)
    assert list(map(len, vector.getVector())) == [32, 32]
    assert repr(buffers[0]) == "<qaicrt.QBuffer QBUFFER_TYPE_HEAP of 32 bytes>"

    _, handle = inferences.getAvailable()
    assert handle.execObj().setData(vector.getVector()) == inferences.submit(handle, 9) == OK
    assert inferences.getCompleted() == (OK, handle)
    assert (handle.id(), handle.getBuffers()) == (9, (OK, buffers))
    np.testing.assert_array_equal(y, 2 * x + 1)
    assert handle.execObj().waitForCompletion() == QStatus.QS_UNSUPPORTED


def test_unsigned_bytes_are_not_called_quantised(tmp_path):
    graph = "widen (uint8[4] x) => (float[4] y) { y = Cast<to = 1>(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    onnx.save(model, tmp_path / "widen.onnx")
    mapping, _ = qaicrt.Qpc(tmp_path).getBufferMappings()
    assert mapping.dataType is BufferDataTypeEnum.BUFFER_DATA_TYPE_UINT8


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_switch_with_or_without_uint8_compiles_under_werror(root, compiler):
    def switch(name, members):
        cases = "".join(f"case {member.name}: return {member.value};" for member in members)
        body = f"switch (type) {{ {cases} }} return -1;"
        checks = (f"static_assert({name}({each.name}) == {each.value});" for each in members)
        return f"constexpr int {name}(QAicBufferDataTypeEnum type) {{ {body} }} {''.join(checks)}"

    newer = list(BufferDataTypeEnum)
    older = [member for member in newer if member.name != "BUFFER_DATA_TYPE_UINT8"]
    source = f"#include <vaccel-qaic/types.hpp>\n{switch('older', older)}\n{switch('newer', newer)}"
    flags = "-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{root}/lib/frontends/qaic/include"
    done = subprocess.run(
        [compiler, *flags, "-fsyntax-only", "-xc++", "-"], input=source, text=True
    )
    assert done.returncode == 0
