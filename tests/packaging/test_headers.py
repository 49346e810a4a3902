# SPDX-License-Identifier: MIT
"""The public headers as a contract: errors, handle types and exported symbols."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HEADERS = sorted(ROOT.glob("include/vaccel/*.h"))
ACL_INCLUDE = ROOT / "lib/frontends/acl/include"
INCLUDE = [f"-I{ROOT}/include", f"-I{ROOT}/include/uapi", f"-I{ACL_INCLUDE}"]
ALL_HEADERS = "".join(f"#include <vaccel/{header.name}>\n" for header in HEADERS)

# A comment at the margin covers the declarations after it, up to a blank line.
FUNCTION = re.compile(r"^(?!typedef|static)([a-z][\w ]*[ *])(vaccel_\w+)\(", re.MULTILINE)
PARAGRAPH = re.compile(r"^(/\*(?:(?!\*/).)*\*/\n)?((?:(?!/\*)[^\n]+\n)+)", re.MULTILINE | re.DOTALL)
ERRORS = re.compile(r"Return:.*(-E[A-Z2]{2,}|'s errors|errno of|as vaccel_\w+\(\)|cannot fail)")


def without_errors(header):
    """The functions that return something, and whose comment does not say how they fail."""
    return [
        name
        for comment, code in PARAGRAPH.findall(header)
        for result, name in FUNCTION.findall(code)
        if result != "void " and not ERRORS.search(re.sub(r"\n \*", "", comment))
    ]


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
def test_every_function_gives_its_errors(header):
    assert without_errors(header.read_text()) == []


def test_a_function_without_its_errors_is_found():
    header = (
        "/* Return: 0 or -EBADF. */\nint vaccel_a(void);\nint vaccel_b(void);\n\n"
        "int vaccel_c(void);\n\n"
        "/*\n * Return: 0 or a negative errno.\n */\nint vaccel_d(void);\n"
        "/* It gives -EINVAL. */\nvoid *vaccel_e(void);\nvoid vaccel_f(void);\n"
    )
    assert without_errors(header) == ["vaccel_c", "vaccel_d", "vaccel_e"]


def compile_program(compiler, source, *arguments):
    language = "-xc++" if "++" in compiler else "-xc"
    command = [compiler, *INCLUDE, language, "-", "-xnone", *arguments]
    return subprocess.run(command, input=source, capture_output=True, text=True)


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_typed_handles_refuse_a_stream_for_an_event(compiler):
    mistake = ALL_HEADERS + "int f(vaccel_stream_t s) { return vaccel_event_query(s); }\n"
    assert compile_program(compiler, mistake, "-fsyntax-only", "-Wall", "-Werror").returncode == 0
    typed = compile_program(compiler, mistake, "-fsyntax-only", "-DVACCEL_TYPED_HANDLES")
    assert typed.returncode != 0
    assert re.search(r"error: .*vaccel_event_(query|t)", typed.stderr)


HANDLES_PROGRAM = """
int main(void)
{
	struct vaccel_stream_info info = { sizeof(info) };
	vaccel_stream_t stream;
	vaccel_event_t event;

	return vaccel_stream_create(VACCEL_CURRENT_CONTEXT, NULL, &stream) ||
		vaccel_event_create(0, &event) || vaccel_event_record(event, stream) ||
		vaccel_stream_wait_event(VACCEL_CURRENT_STREAM, event) ||
		vaccel_stream_get_info(stream, &info) || info.depth != 1024 ||
		vaccel_context_synchronize(info.context, VACCEL_FOREVER) ||
		vaccel_event_destroy(event) || vaccel_event_query(event) != -EBADF;
}
"""


@pytest.mark.parametrize("compiler", ["cc", "c++"])
@pytest.mark.parametrize("handles", ["-UVACCEL_TYPED_HANDLES", "-DVACCEL_TYPED_HANDLES"])
def test_one_library_serves_both_kinds_of_handle(compiler, handles, build, tmp_path):
    link = f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lvaccelrt", "-o", tmp_path / "program"
    built = compile_program(compiler, ALL_HEADERS + HANDLES_PROGRAM, handles, "-Werror", *link)
    assert built.returncode == 0, built.stderr
    assert subprocess.run([tmp_path / "program"]).returncode == 0


@pytest.mark.parametrize(
    ("library", "headers"),
    [("vaccelrt", HEADERS), ("ascendcl", sorted(ACL_INCLUDE.rglob("*.h")))],
    ids=["vaccelrt", "ascendcl"],
)
def test_the_symbol_map_names_every_declared_function(library, headers, build, tmp_path):
    source = "".join(f'#include "{header}"\n' for header in headers)
    compile_program("gcc", source, "-fsyntax-only", "-aux-info", tmp_path / "prototypes")
    prototypes = (tmp_path / "prototypes").read_text()
    declared = set(re.findall(r"\*/ extern [^(]*\b((?:vaccel_|acl)\w+) \(", prototypes))

    script = (ROOT / f"tools/make/{library}.map").read_text()
    lists = re.findall(r"global:(.*?)(?:local:|\})", script, re.DOTALL)
    listed = re.findall(r"[^\s;]+", "".join(lists))
    assert sorted(listed) == sorted(declared)

    symbols = subprocess.check_output(["nm", "-D", build / f"lib/lib{library}.so"], text=True)
    assert set(re.findall(r" T (\w+)@@VACCEL_", symbols)) == declared


def test_a_program_linked_before_acl_had_versions_still_runs(build, tmp_path):
    unversioned = "-shared", "-Wl,-soname,libascendcl.so.0", "-o", tmp_path / "libascendcl.so"
    compile_program("cc", "int aclDataTypeSize(void) { return 0; }", *unversioned)
    source = "#include <acl/acl.h>\nint main(void) { return aclDataTypeSize(ACL_INT64); }"
    compile_program("cc", source, f"-L{tmp_path}", "-lascendcl", "-o", tmp_path / "program")
    environment = {"LD_LIBRARY_PATH": str(build / "lib")}
    done = subprocess.run([tmp_path / "program"], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (8, b"")
