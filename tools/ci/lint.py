# SPDX-License-Identifier: MIT
"""Run checkpatch, sparse, clang-format, clang-tidy, ruff and mypy on the files named, or on all."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", "build"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vaccel")
VENV = CACHE / "venv/bin"

CHECKPATCH_IGNORED = [
    "LINUX_VERSION_CODE",  # the module builds for more than one kernel
    "CONSTANT_COMPARISON",  # which takes LINUX_VERSION_CODE for the constant
    "SPDX_LICENSE_TAG",  # needs the kernel's LICENSES/
    "COMPLEX_MACRO",  # takes a loop with an unrolling pragma for an expression
    "NEW_TYPEDEFS",  # the only way to name one of GCC's vector types
    "PREFER_DEFINED_ATTRIBUTE_MACRO",  # the device is also compiled outside the kernel
]

Command = list[str | Path]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compiled_files() -> set[str]:
    """Write compile_commands.json from what make would run, and return the files in it."""
    output_of("make", "-s", f"BUILD={BUILD}", "generated")
    plan = output_of("make", "-nB", f"BUILD={BUILD}", "objects").replace("\\\n", " ")
    plan = plan.replace("-mstringop-strategy=libcall", "")  # GCC's alone, and clang-tidy refuses it
    entries = [
        {"directory": str(ROOT), "command": match[0], "file": match[1]}
        for match in re.finditer(r"^.* -c (\S+) -o \S+$", plan, re.MULTILINE)
    ]
    BUILD.mkdir(parents=True, exist_ok=True)
    (BUILD / "compile_commands.json").write_text(json.dumps(entries, indent=1))
    return {entry["file"] for entry in entries}


def c_checks(files: list[str]) -> Iterator[Command]:
    compiled = compiled_files()
    yield ["clang-format", "--dry-run", "--Werror", "--ferror-limit=2", *files]
    if kernel := [file for file in files if file.startswith(("kmod/", "include/uapi/"))]:
        yield [
            *(CACHE / "kernel-tools/scripts/checkpatch.pl", "--no-tree", "--terse", "--no-summary"),
            *("--show-types", f"--ignore={','.join(CHECKPATCH_IGNORED)}", "--file", *kernel),
        ]
        yield [sys.executable, "-B", "tools/vm/prepare.py", "sparse", "6.12"]
    quiet = ["--quiet", "--extra-arg=-w", "--extra-arg=-Qunused-arguments"]
    for file in sorted(compiled.intersection(files)):
        # The harness's macros fork and jump, which only confuses the analyzer.
        checks = ["--checks=-clang-analyzer-*"] if file.startswith("tests/") else []
        yield ["clang-tidy", *quiet, *checks, "-p", BUILD, file]


def python_checks(files: list[str]) -> Iterator[Command]:
    yield [VENV / "ruff", "check", "--quiet", "--output-format=concise", *files]
    yield [VENV / "ruff", "format", "--quiet", "--check", *files]
    # The packages are spread over the front ends, so mypy reads them where make joins them.
    output_of("make", "-s", f"BUILD={BUILD}", "python-sources")
    os.environ["MYPYPATH"] = str(BUILD / "python")
    # Scripts in different directories may share a name, so each directory has its own run.
    groups: dict[str, list[str]] = {}
    for file in files:
        # mypy takes a module or its stub, not both.
        if not file.startswith(("lib/", "tools/")) or f"{file}i" in files:
            continue
        if module := re.fullmatch(r"lib/frontends/\w+/(python/.*)", file):
            groups.setdefault("packages", []).append(str(BUILD / module[1]))
        else:
            groups.setdefault(os.path.dirname(file), []).append(file)
    for group, members in groups.items():
        yield [VENV / "mypy", "--no-error-summary", "--cache-dir", BUILD / "mypy" / group, *members]


def passes(command: Command) -> bool:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        print(f"== {Path(command[0]).name}\n{done.stdout}", end="", flush=True)
    return not done.returncode


def main() -> int:
    named = [os.path.relpath(file, ROOT) for file in sys.argv[1:]]
    os.chdir(ROOT)
    listing = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", "--", *named)
    files = [file for file in listing.split("\0") if os.path.isfile(file)]
    if not files:
        sys.exit("lint: no such file in the tree")

    commands: list[Command] = []
    if c := [file for file in files if file.endswith((".c", ".h", ".cpp", ".hpp"))]:
        commands += c_checks(c)
    if python := [file for file in files if file.endswith((".py", ".pyi"))]:
        commands += python_checks(python)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(passes, commands))
    print(f"lint: {results.count(False)} of {len(results)} checks failed")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
