# SPDX-License-Identifier: MIT
"""Write the C source of a cffi module that offers all that some of our headers declare.

The C preprocessor reads the headers, and the compiler later checks the result against them. So
no declaration is written twice, and none is parsed when the module is imported.
"""

import argparse
import re
import shlex
import subprocess
from collections.abc import Iterator

import cffi
from pycparser import c_ast, c_generator, c_parser

SIZED = [(sign, bits) for sign in ("", "u") for bits in (8, 16, 32, 64)]
# cffi knows these itself. pycparser need only know that they are types.
STANDARD_TYPES = ["size_t", "ssize_t", "uintptr_t", *(f"{sign}int{bits}_t" for sign, bits in SIZED)]
KERNEL_TYPES = [f"typedef {sign}int{bits}_t __{sign or 's'}{bits};" for sign, bits in SIZED]

LINE_MARKER = re.compile(r'# \d+ "(.*)"([ \d]*)')
# A macro without parameters, whose body is an integer expression.
INTEGER_MACRO = re.compile(r'#define (\w+) (?=.*(\b\d|_MAX\b))[^".{]*')


def our_lines(compiler: str, source: str) -> Iterator[str]:
    """The preprocessed source with its #defines, but for what comes from the system's headers."""
    command = [*shlex.split(compiler), "-E", "-dD", "-D__attribute__(x)=", "-xc", "-"]
    ours = False
    for line in subprocess.check_output(command, input=source, text=True).splitlines():
        if marker := LINE_MARKER.fullmatch(line):
            # A system header's macro, such as bool, is marked too, but under our file's name.
            ours = not marker[1].startswith(("/", "<"))
        elif ours:
            yield line


def prototypes(code: str) -> Iterator[str]:
    """The declarations in some C. An inline function loses its body."""
    prelude = "".join(f"typedef int {name};" for name in STANDARD_TYPES)
    for node in c_parser.CParser().parse(prelude + code).ext[len(STANDARD_TYPES) :]:
        if not isinstance(node, c_ast.StaticAssert):
            declaration = node.decl if isinstance(node, c_ast.FuncDef) else node
            yield c_generator.CGenerator().visit(declaration) + ";"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiler", help="the command, with its -I options")
    parser.add_argument("module", help="the name that it is imported by")
    parser.add_argument("output")
    parser.add_argument("headers", nargs="+", help="as #include names them")
    options = parser.parse_args()

    source = "".join(f"#include <{header}>\n" for header in options.headers)
    lines = list(our_lines(options.compiler, source))
    code = "\n".join(KERNEL_TYPES + [line for line in lines if not line.startswith("#")])
    macros = {match[1] for line in lines if (match := INTEGER_MACRO.fullmatch(line))}

    ffi = cffi.FFI()
    ffi.cdef("\n".join([*prototypes(code), *(f"#define {name} ..." for name in sorted(macros))]))
    ffi.set_source(options.module, source, compiler_verbose=False)
    with open(options.output, "w") as output:
        ffi.emit_c_code(output)


if __name__ == "__main__":
    main()
