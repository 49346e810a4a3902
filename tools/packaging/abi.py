# SPDX-License-Identifier: MIT
"""Compare what compiled programs depend on with a baseline: layouts, values and symbols."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

INCLUDE = [Path("include/uapi"), Path("include"), Path("lib/frontends/acl/include")]
OURS = re.compile("vaccel_|VACCEL_|acl|ACL_")
# An object-like macro that is a number, or is made of other such macros.
NUMERIC_MACRO = re.compile(r"#define ((?:VACCEL|ACL)_\w+) ((?:[-(\d]|VACCEL_|ACL_|_IO|UINT)[^\"]*)")

Node = dict[str, Any]


def output_of(*command: str | Path, source: str = "") -> str:
    done = subprocess.run(command, input=source, check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout


def members(record: Node, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each field's path and type, through the structures and unions that have no name."""
    nested: Node = {}
    for node in record.get("inner", []):
        if node["kind"] == "RecordDecl":
            nested = node
        elif node["kind"] == "FieldDecl" and re.search("anonymous|unnamed", str(node["type"])):
            yield from members(nested, f"{prefix}{node['name']}." if "name" in node else prefix)
        elif node["kind"] == "FieldDecl":
            yield prefix + node["name"], node["type"]["qualType"]


def print_value(name: str) -> str:
    return f'printf("{name} = %lld\\n", (long long)({name}));'


def statements(unit: Node) -> Iterator[str]:
    """C that prints the facts, so that the compiler is what works them out."""
    for node in unit["inner"]:
        name, kind = node.get("name", ""), node["kind"]
        if kind == "EnumDecl":
            names = [constant.get("name", "") for constant in node.get("inner", [])]
            yield from (print_value(name) for name in names if OURS.match(name))
        elif not OURS.match(name):
            continue
        elif kind in ("FunctionDecl", "TypedefDecl") and node.get("storageClass") != "static":
            yield f'puts("{name}: {node["type"]["qualType"]}");'
        elif kind == "RecordDecl" and node.get("completeDefinition"):
            record = f"{node['tagUsed']} {name}"
            yield f'printf("{record}: %zu bytes\\n", sizeof({record}));'
            for path, type_name in members(node):
                text = f"{record}.{path}: {type_name} at %zu"
                yield f'printf("{text}\\n", offsetof({record}, {path}));'


def facts(build: Path) -> set[str]:
    headers = {
        header.relative_to(directory) for directory in INCLUDE for header in directory.glob("*/*.h")
    }
    text = "".join(f"#include <{header}>\n" for header in ["stdio.h", *sorted(headers)])
    flags = [*(f"-I{directory}" for directory in INCLUDE), "-xc", "-"]
    unit = output_of("clang", "-fsyntax-only", "-Xclang", "-ast-dump=json", *flags, source=text)
    defines = output_of("clang", "-dM", "-E", *flags, source=text).splitlines()
    macros = [match[1] for line in defines if (match := NUMERIC_MACRO.fullmatch(line))]
    body = "\n".join([*statements(json.loads(unit)), *map(print_value, macros)])
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "abi")
        output_of("cc", "-o", program, *flags, source=f"{text}int main(void)\n{{\n{body}\n}}\n")
        found = set(output_of(program).splitlines())
    for library in "libvaccelrt.so", "libascendcl.so":
        symbols = output_of("nm", "-D", "--defined-only", "-j", build / "lib" / library)
        found.update(f"{library} exports {symbol}" for symbol in symbols.split())
    # The other names of a library, and the headers that only include another.
    for alias in (build / "lib/vaccel/ascend/lib64").glob("*.so"):
        found.add(f"{alias.name} is {alias.resolve().name.partition('.')[0]}")
    found.update(f"aclnnop/{header.name} exists" for header in build.glob("include/aclnnop/*.h"))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("--record", action="store_true", help="add what is new to the baseline")
    options = parser.parse_args()

    now = facts(options.build)
    before = set(options.baseline.read_text().splitlines())
    if options.record:
        before |= now
        options.baseline.write_text("".join(f"{line}\n" for line in sorted(before)))
    for line in sorted(before - now):
        print(f"gone, which breaks programs unless a structure only grew: {line}")
    for line in sorted(now - before):
        print(f"new, and not yet recorded by `make abi-baseline`: {line}")
    return int(now != before)


if __name__ == "__main__":
    sys.exit(main())
