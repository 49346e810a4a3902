# SPDX-License-Identifier: MIT
"""Name the public functions that no test has called. The output is TAP, a test for each interface.

The interfaces are listed from the product itself. The calls are those that tests really made, and
left in a directory:

  python        From tests/conftest.py, for the test files that its RECORDED names: the Python
                functions that ran in pytest's main thread, and the C functions that they called.
  bindings.PID  The dynamic linker's log of a native test. It binds a function at the first call.
  cpp           From tests/record_calls.cpp: the inline C++ functions that ran.
"""

import argparse
import functools
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("VACCEL_BUILD", ROOT / "build"))
PACKAGES = BUILD / "python"

# Only what a test program calls itself, not what one library calls in another.
BINDING = re.compile(r"binding file \S*/tests/[\w/-]+ \[.* symbol `(\w+)'")
FUNCTION_KINDS = "FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl"


def output_of(*command: str | Path, input: str = "") -> str:
    return subprocess.check_output(command, input=input, text=True)


def demangled(symbols: Iterable[str]) -> set[str]:
    """A constructor has several symbols, and this gives them one name."""
    return set(output_of("c++filt", input="\n".join(symbols)).splitlines())


def c_functions(library: str) -> set[str]:
    listing = output_of("nm", "--dynamic", "--defined-only", BUILD / f"lib/{library}.so")
    return set(re.findall(r" T (\w+)", listing))


def _public_symbols(scope: dict[str, Any]) -> Iterator[str]:
    public = scope.get("tagUsed") != "class"
    for node in scope.get("inner", []):
        kind = node["kind"]
        if kind == "AccessSpecDecl":
            public = node["access"] == "public"
        elif not public or node.get("isImplicit") or node.get("name") in ("detail", "impl"):
            continue
        elif kind in ("NamespaceDecl", "CXXRecordDecl"):
            yield from _public_symbols(node)
        elif kind in FUNCTION_KINDS and not node.keys() & {
            "explicitlyDefaulted",
            "explicitlyDeleted",
        }:
            yield node["mangledName"]


def cpp_functions(namespace: str, headers: Iterable[Path], *include: Path) -> set[str]:
    """Those of a namespace, but for its `detail` and `impl`, from Clang's syntax tree."""
    dump = output_of(
        *("clang++", "-std=c++20", "-w", "-fsyntax-only", "-xc++", "-"),
        *("-Xclang", "-ast-dump=json", "-Xclang", f"-ast-dump-filter={namespace}"),
        *(f"-I{directory}" for directory in (PACKAGES / "vaccelrt/include", *include)),
        input="".join(f'#include "{header}"\n' for header in headers),
    )
    # Each block of the namespace is a JSON document of its own.
    blocks = json.loads("[" + dump.replace("\n}\n{", "\n},{") + "]")
    return demangled(symbol for block in blocks for symbol in _public_symbols(block))


def qaic_functions() -> set[str]:
    return cpp_functions("qaic::rt", [PACKAGES / "vaccelrt/include/QAicApi.hpp"])


def c10_functions() -> set[str]:
    import torch

    headers = sorted(PACKAGES.glob("vaccelrt/include/c10/vaccel/*.h"))
    return cpp_functions("c10::vaccel", headers, Path(torch.__file__).with_name("include"))


def _our_functions(value: Any) -> Iterator[str]:
    """A function; or a class's methods and properties, inherited and special ones included."""
    if inspect.isclass(value):
        for name in dir(value):
            member = inspect.getattr_static(value, name, None)
            if not re.match("_[^_]", name) and not inspect.isclass(member):
                yield from _our_functions(member)
    elif isinstance(value, property):
        yield from _our_functions(value.fget)
        yield from _our_functions(value.fset)
    elif inspect.isfunction(function := inspect.unwrap(value)):
        path = Path(function.__code__.co_filename)
        if path.is_relative_to(PACKAGES):
            yield f"{path.relative_to(PACKAGES)}:{function.__code__.co_qualname}"


def _public_values(module: ModuleType) -> Iterator[Any]:
    """A module's __all__, or else what it defines itself with no leading underscore."""
    if hasattr(module, "__all__"):
        yield from (getattr(module, name) for name in module.__all__)
    else:
        for name, value in vars(module).items():
            if name[0] != "_" and getattr(value, "__module__", None) == module.__name__:
                yield value


def python_functions(*modules: str) -> set[str]:
    values = (value for name in modules for value in _public_values(importlib.import_module(name)))
    return {name for value in values for name in _our_functions(value)}


def acl_functions() -> set[str]:
    modules = sorted(path.stem for path in PACKAGES.glob("acl/[!_]*.py"))
    return python_functions("acl", *(f"acl.{name}" for name in modules))


def torch_functions() -> set[str]:
    from vaccelrt.torch import extension_options

    return {*python_functions("vaccelrt.torch.module"), *_our_functions(extension_options)}


INTERFACES: dict[str, Callable[[], set[str]]] = {
    "libvaccelrt": functools.partial(c_functions, "libvaccelrt"),
    "libascendcl": functools.partial(c_functions, "libascendcl"),
    "qaic::rt": qaic_functions,
    "c10::vaccel": c10_functions,
    "vaccelrt": functools.partial(python_functions, "vaccelrt", "vaccelrt.ops"),
    "vaccelrt.paddle": functools.partial(python_functions, "vaccelrt.paddle"),
    "torch.vaccel": torch_functions,
    "acl": acl_functions,
    "qaicrt": functools.partial(python_functions, "qaicrt", "qaic"),
}


def recorded_calls(directory: Path) -> set[str]:
    def text(pattern: str) -> str:
        return "".join(path.read_text(errors="replace") for path in directory.glob(pattern))

    c = BINDING.findall(text("bindings.*"))
    # The functions that one factory makes have one name, so a call of one would count for all.
    python = (name for name in text("python").splitlines() if "<locals>" not in name)
    return {*python, *c, *demangled(set(text("cpp").splitlines()))}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("interfaces", nargs="*", help=f"by default all: {', '.join(INTERFACES)}")
    options = parser.parse_args()
    chosen = options.interfaces or list(INTERFACES)
    called, failed = recorded_calls(options.directory), False

    print(f"1..{len(chosen)}")
    for number, name in enumerate(chosen, 1):
        public = INTERFACES[name]()
        uncalled = sorted(public - called)
        # An empty list would mean that the listing is broken.
        passed = public and not uncalled
        failed |= not passed
        summary = f"{name}: {len(public) - len(uncalled)} of {len(public)} functions were called"
        print(f"{'ok' if passed else 'not ok'} {number} {summary}")
        print("".join(f"# no test calls {function}\n" for function in uncalled), end="")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
