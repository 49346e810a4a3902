# SPDX-License-Identifier: MIT
"""Fetch Debian's newest kernel, with the tools that build modules for it.

The kernel is from a later Debian than the host's, and so are its compiler and kbuild's helpers.
They need that release's C library. A chroot would take root, so each program is replaced by a
script that starts it with the fetched loader and libraries.
"""

import shlex
from pathlib import Path

import host
from host import VmError

SUITES = ["trixie", "trixie-backports"]
PROGRAMS = ["usr/bin/*", "usr/libexec/gcc*/**/*", "usr/lib/linux-kbuild-*/**/*"]


def _is_program(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or ".so" in path.suffixes:
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _wrap_programs(draft: Path, root: Path) -> None:
    """Make the programs in draft run with its libraries, once it has been renamed to root."""
    libraries = Path("usr/lib", host.TRIPLETS[host.ARCH])
    loader = next((draft / libraries).glob("ld-linux-*")).name
    start = [str(root / libraries / loader), "--library-path", str(root / libraries)]
    for path in [path for pattern in PROGRAMS for path in draft.glob(pattern) if _is_program(path)]:
        final = root / path.relative_to(draft)
        path.rename(f"{path}.elf")
        # GCC finds its other programs from its own name.
        command = shlex.join([*start, "--argv0", str(final), f"{final}.elf"])
        path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o755)


def _only(packages: list[str], prefix: str, suffix: str = "") -> str:
    for package in packages:
        if package.startswith(prefix) and package.endswith(suffix):
            return package
    raise VmError(f"the kernel in {SUITES[-1]} does not depend on a package {prefix}*{suffix}")


def fetch(arch: str, root: Path) -> None:
    with host.archive(arch, SUITES) as debian:
        headers = _only(debian.dependencies(f"linux-headers-{arch}:{arch}"), "linux-headers-")
        release = headers.removeprefix("linux-headers-")
        needs = debian.dependencies(f"{headers}:{arch}")
        target = host.TRIPLETS[arch].replace("_", "-")
        compiler = _only(needs, "gcc-", "-for-host").replace("for-host", target)
        parts = [f"linux-{part}-{release}:{arch}" for part in ("base", "binary", "modules")]

        draft = debian.scratch / "root"
        debian.unpack([*parts, f"{headers}:{arch}", _only(needs, "linux-", "-common")], draft)
        debian.unpack_with_dependencies([compiler, _only(needs, "linux-kbuild-")], draft)
        _wrap_programs(draft, root)
        host.relocate_headers(draft, headers, root)
        draft.rename(root)
