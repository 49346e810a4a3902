# SPDX-License-Identifier: MIT
"""Build vaccel.ko, and other modules, for a guest's kernel."""

import hashlib
import os
import re
import sys
from pathlib import Path

import host
from host import CACHE, SOURCE, VmError
from kernels import Kernel


def _sources(top: Path, *directories: str) -> list[Path]:
    """Relative to top, and without what a build in place has left there."""
    files = [file for directory in directories for file in (top / directory).rglob("*")]
    wanted, generated = (".c", ".h", ".S", "Kbuild", "Makefile"), (".mod.c", "probed.h")
    return sorted(
        file.relative_to(top)
        for file in files
        if file.name.endswith(wanted) and not file.name.endswith(generated)
    )


def _digest(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:12]


def _directory(kernel: Kernel, output: Path | None, suffix: str = "") -> Path:
    """Under output; by default under build/ in a checkout, and else in the cache."""
    if not output:
        checkout = (SOURCE / "Makefile").exists() and os.access(SOURCE, os.W_OK)
        output = SOURCE / "build/kmod" if checkout else CACHE / "modules" / _digest(SOURCE)
    return output.resolve() / f"{kernel.name}-{kernel.arch}{suffix}"


def _build(kernel: Kernel, top: Path, sources: list[Path], directory: Path, part: str) -> None:
    """Run kbuild in directory/part if need be. It writes beside its sources, so it gets links."""
    inputs = [kernel.image, *(top / source for source in sources)]
    state = repr([(str(path), path.stat().st_mtime_ns) for path in inputs])

    with host.locked(directory):
        stamp = directory / "built-from"
        if any((directory / part).glob("*.ko")) and stamp.exists() and stamp.read_text() == state:
            return
        host.say(f"building {top / part} for Linux {kernel.name}")
        stamp.unlink(missing_ok=True)
        for path in list(directory.rglob("*")):
            if path.is_symlink() or path.suffix == ".ko":
                path.unlink()
        for source in sources:
            (directory / source).parent.mkdir(parents=True, exist_ok=True)
            (directory / source).symlink_to(top / source)
        print(kbuild(kernel, directory / part, "modules"), end="", file=sys.stderr)
        stamp.write_text(state)


def build_vaccel(kernel: Kernel, output: Path | None = None) -> Path:
    directory = _directory(kernel, output)
    _build(kernel, SOURCE, _sources(SOURCE, "kmod", "include/uapi"), directory, "kmod")
    return directory / "kmod/vaccel.ko"


def build_other(kernel: Kernel, top: Path) -> list[Path]:
    """The modules that top's Kbuild or Makefile names."""
    top = top.resolve()
    if not any((top / name).exists() for name in ("Kbuild", "Makefile")):
        raise VmError(f"{top} has no Kbuild or Makefile")
    directory = _directory(kernel, None, f"-{_digest(top)}")
    _build(kernel, top, _sources(top, "."), directory, ".")
    return sorted(directory.glob("*.ko"))


def _compiler(kernel: Kernel) -> str:
    """Debian's headers insist on the version of GCC that built their kernel."""
    settings = kernel.headers / ".kernelvariables"
    named = settings.exists() and re.search(r"gcc-\d+", settings.read_text())
    return named[0] if named else "gcc"


def kbuild(kernel: Kernel, directory: Path, *arguments: str) -> str:
    if re.search(r"[\s:]", str(directory)):
        raise VmError(f"kbuild cannot work in {directory}: its name has a space or a colon")
    cross = f"{host.TRIPLETS[kernel.arch]}-" if kernel.arch != host.ARCH else ""
    if kernel.toolchain:
        search = ["env", f"PATH={kernel.toolchain}:{os.pathsep.join(os.get_exec_path())}"]
    else:
        search = []
        compiler = _compiler(kernel)
        host.need(cross + compiler, f"{compiler}-{cross[:-1]}" if cross else compiler)
    return host.run(
        *search,
        host.need("make", "make"),
        *("-s", f"-j{os.cpu_count()}", "-C", kernel.headers, f"M={directory}"),
        *([f"ARCH={'x86' if kernel.arch == 'amd64' else kernel.arch}"] if cross else []),
        f"CROSS_COMPILE={cross}",
        # Line numbers are all that a report needs; types and BTF would double the time.
        *("KCFLAGS=-g1", "CONFIG_DEBUG_INFO_BTF_MODULES="),
        *arguments,
    )
