# SPDX-License-Identifier: MIT
"""Compiles a C++ front end against its installed framework, once for each user."""

import fcntl
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PREFIX = Path(__file__).parent


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "g++")


@dataclass
class FrontEnd:
    """The sources in share/vaccel/NAME, and the framework that they are compiled against."""

    name: str
    title: str
    package: str
    # The versions of the package that can be used, in words; and whether this is one.
    requirement: str
    is_supported: bool
    version: str
    flags: Sequence[str]
    headers: Sequence[Path]
    libraries: Sequence[str]

    @property
    def sources(self) -> Path:
        return PREFIX / "share/vaccel" / self.name

    @functools.cached_property
    def library(self) -> Path:
        """Where the result is, or will be. The name changes with all that goes into it."""
        digest = hashlib.sha256(repr((self.version, os.uname().machine, self.flags)).encode())
        for directory in self.sources, PREFIX / "include/vaccel", PREFIX / "include/linux":
            for path in sorted(directory.rglob("*")):
                if path.suffix in (".h", ".cpp"):
                    digest.update(path.read_bytes())
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        return cache / "vaccel" / self.name / f"{digest.hexdigest()[:16]}.so"

    def is_built(self) -> bool:
        return os.path.exists(self.library)

    def check(self) -> None:
        """Raise a RuntimeError if the front end is known to be out of reach."""
        if not self.is_supported:
            raise RuntimeError(
                f"vaccel needs {self.package} {self.requirement}, "
                f"but this is {self.package} {self.version}."
            )
        if not self.is_built() and not shutil.which(_compiler()[0]):
            raise RuntimeError(
                f"vaccel compiles its {self.title} at first use, but the C++ compiler "
                f"'{_compiler()[0]}' is not installed. Install g++, or name another in CXX."
            )

    def build(self) -> Path:
        """Compile unless that has been done, and return the library's path."""
        self.check()
        target = self.library
        if self.is_built():
            return target
        print(
            f"vaccel: compiling the {self.title}. This happens once, and can take a minute.",
            file=sys.stderr,
        )
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not self.is_built():
                    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                        self._compile(Path(scratch)).replace(target)
        except OSError as error:
            raise RuntimeError(
                f"vaccel could not compile its {self.title} into {target.parent}: {error}. "
                "XDG_CACHE_HOME chooses another place."
            ) from error
        return target

    def _compile(self, scratch: Path) -> Path:
        """Compile each directory as one unit, since most of the time goes on the headers."""
        includes = [f"-I{PREFIX / 'include'}", f"-I{self.sources}"]
        includes += [f"-isystem{directory}" for directory in self.headers]

        def compile_directory(directory: Path) -> Path:
            unit = scratch / f"{directory.name}.cpp"
            sources = sorted(path.relative_to(self.sources) for path in directory.glob("*.cpp"))
            unit.write_text("".join(f"#include <{source}>\n" for source in sources))
            self._run(*self.flags, *includes, "-c", unit, "-o", unit.with_suffix(".o"))
            return unit.with_suffix(".o")

        directories = sorted({path.parent for path in self.sources.rglob("*.cpp")})
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(compile_directory, directories))
        # No run path: these libraries are loaded first, so any installation can share the result.
        libraries = [*self.libraries, f"-L{PREFIX / 'lib'}", "-lvaccelrt"]
        output = scratch / "library.so"
        self._run("-shared", *objects, *libraries, "-o", output)
        return output

    def _run(self, *arguments: object) -> None:
        command = [*_compiler(), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError(
                f"vaccel could not compile its {self.title}.\n{shlex.join(command)}\n"
                f"{done.stderr[:4000]}"
            )
