# SPDX-License-Identifier: MIT
"""The guest's kernels: finding one, or fetching it."""

import hashlib
import lzma
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import backports
import host
from host import CACHE, HERE, VmError

# Each series' metapackage, in the releases of Debian that have it.
SERIES = {
    "6.12": {"bookworm": "linux-image-6.12-{arch}", "trixie": "linux-image-{arch}"},
    "6.1": {"bookworm": "linux-image-{arch}"},
}
NAMES = [*SERIES, "newest", "debug"]
# Where a build tree has its image.
IMAGES = {"amd64": "arch/x86/boot/bzImage", "arm64": "arch/arm64/boot/Image"}


@dataclass(frozen=True)
class Kernel:
    name: str
    arch: str
    image: Path
    headers: Path  # what kbuild takes as -C
    modules: Path  # holds modules.order and modules.builtin
    toolchain: Path | None = None  # holds its compiler, unless that is the host's

    def read_modules(self, names: list[str]) -> dict[str, bytes]:
        """The named modules and those that they need, in loading order; none that is built in."""
        built_in, loadable = self._listed("modules.builtin"), self._listed("modules.order")
        found: dict[str, bytes] = {}

        def add(name: str) -> None:
            if name in found or name in built_in:
                return
            if name not in loadable:
                raise VmError(f"kernel {self.name} has {name} neither built in nor as a module")
            data = _read_module(loadable[name])
            for needed in b",".join(re.findall(rb"\0depends=([^\0]+)", data)).split(b","):
                if needed:
                    add(needed.decode().replace("-", "_"))
            found[name] = data

        for name in names:
            add(name.replace("-", "_"))
        return found

    def can_load(self, name: str) -> bool:
        return name in self._listed("modules.order")

    def _listed(self, listing: str) -> dict[str, Path]:
        """A build tree lists its modules as .o files."""
        lines = (self.modules / listing).read_text().split()
        paths = [(self.modules / line).with_suffix(".ko") for line in lines]
        return {path.stem.replace("-", "_"): path for path in paths}


def _read_module(path: Path) -> bytes:
    if (xz := path.with_suffix(".ko.xz")).exists():
        return lzma.decompress(xz.read_bytes())
    if (zst := path.with_suffix(".ko.zst")).exists():
        return subprocess.check_output([host.need("zstd", "zstd"), "-dc", zst])
    return path.read_bytes()


def _installed_modules(root: Path, release: str) -> Path | None:
    places = root / "lib/modules" / release, root / "usr/lib/modules" / release
    return next((place for place in places if (place / "modules.order").exists()), None)


def _look_under(root: Path, name: str, arch: str) -> Kernel | None:
    """The newest kernel of a series that has its image, modules and headers under root."""
    images = sorted(
        root.glob(f"boot/vmlinuz-{name}.*-{arch}"),
        key=lambda image: [int(number) for number in re.findall(r"\d+", image.name)],
    )
    for image in reversed(images):
        release = image.name.removeprefix("vmlinuz-")
        headers = root / f"usr/src/linux-headers-{release}"
        if "cloud" in release or not headers.exists() or not os.access(image, os.R_OK):
            continue
        if modules := _installed_modules(root, release):
            return Kernel(name, arch, image, headers, modules)
    return None


def _fetch(name: str, arch: str, root: Path) -> None:
    release = host.RELEASE if host.RELEASE in SERIES[name] else next(iter(SERIES[name]))
    with host.archive(arch, [] if release == host.RELEASE else [release]) as debian:
        image = debian.dependencies(f"{SERIES[name][release].format(arch=arch)}:{arch}")[0]
        headers = image.replace("image", "headers")
        shared = [
            package
            for package in debian.dependencies(f"{headers}:{arch}")
            if package.endswith("-common") or package.startswith("linux-kbuild")
        ]
        draft = debian.scratch / "root"
        debian.unpack([f"{image}:{arch}", f"{headers}:{arch}", *shared], draft)
        host.relocate_headers(draft, headers, root)
        draft.rename(root)


def _need_archive(what: str, remedy: str) -> None:
    if not host.HAS_ARCHIVE:
        system = host.SYSTEM["PRETTY_NAME"]
        raise VmError(
            f"{what} can be fetched only on Debian 12 or 13, and this is {system}: {remedy}"
        )


def source_tarball() -> Path:
    path = "usr/src/linux-source-6.12.tar.xz"
    if (installed := Path("/", path)).exists():
        return installed
    _need_archive("the kernel's source", f"put Debian's linux-source-6.12 at {installed}")
    return host.fetched_package("linux-source-6.12") / path


def _debug(arch: str) -> Kernel:
    if not arch == host.ARCH == "amd64":
        raise VmError("the debug kernel is for amd64 only")
    directory = CACHE / "kernels/debug"
    command = [HERE / "debug-kernel", source_tarball(), directory]
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
        raise VmError("the debug kernel did not build; `tools/setup debug` installs what it needs")
    return Kernel("debug", arch, directory / "vmlinuz", directory / "build", directory / "build")


def _fetched(name: str, arch: str) -> Path:
    root = CACHE / "kernels" / f"{name}-{arch}" / "root"
    with host.locked(root.parent):
        if not root.exists():
            own = f"/boot/vmlinuz-{os.uname().release}"
            _need_archive(f"kernel {name}", f"install a kernel's headers, and give --kernel {own}")
            host.say(f"fetching Linux {name} for {arch} into {root.parent}")
            if name == "newest":
                backports.fetch(arch, root)
            else:
                _fetch(name, arch, root)
    return root


def _newest(arch: str) -> Kernel:
    root = _fetched("newest", arch)
    (modules,) = root.glob("usr/lib/modules/*")
    headers = root / f"usr/src/linux-headers-{modules.name}"
    return Kernel("newest", arch, modules / "vmlinuz", headers, modules, root / "usr/bin")


def _release_of(headers: Path) -> str:
    path = headers / "include/generated/utsrelease.h"
    if not path.is_file():
        raise VmError(f"{headers} is neither a built kernel tree nor a kernel's headers")
    return path.read_text().split('"')[1]


def _own(path: Path, headers: Path | None, arch: str) -> Kernel:
    """A user's build tree, or an image whose headers and modules are installed around it."""
    if path.is_dir():
        image, tree = path / IMAGES[arch], headers or path
        release = _release_of(tree)
        if not image.exists():
            raise VmError(f"{image} has not been built")
        modules = path
    else:
        image = path
        # As boot/vmlinuz-RELEASE, or as lib/modules/RELEASE/vmlinuz.
        named = image.name.partition("-")[2] or image.parent.name
        places = [
            root / place
            for root in image.parents
            for place in (f"usr/src/linux-headers-{named}", f"lib/modules/{named}/build")
        ]
        if not (found := headers or next(filter(Path.is_dir, places), None)):
            raise VmError(f"cannot find the headers of {image}; name them with --headers")
        tree, release = found, _release_of(found)
        installed = (_installed_modules(root, release) for root in image.parents)
        modules = next(filter(None, installed), tree)
    if not (modules / "modules.order").exists():
        raise VmError(f"cannot find the modules of {image}, which is Linux {release}")
    name = f"{release}-{hashlib.sha256(bytes(image)).hexdigest()[:8]}"
    return Kernel(name, arch, image, tree, modules)


def find(name: str, arch: str, headers: Path | None = None) -> Kernel:
    """One of NAMES, or else the kernel at that path."""
    if name not in NAMES:
        if not Path(name).exists():
            raise VmError(f"there is no kernel {name}: give {', '.join(NAMES)} or a path")
        return _own(Path(name).resolve(), headers and headers.resolve(), arch)
    if headers:
        raise VmError(f"kernel {name} has its own headers; --headers is for a path")
    if name == "debug":
        return _debug(arch)
    if name == "newest":
        return _newest(arch)
    if installed := _look_under(Path("/"), name, arch):
        return installed
    root = _fetched(name, arch)
    if fetched := _look_under(root, name, arch):
        return fetched
    raise VmError(f"{root} has no Linux {name}: apt's sources are not Debian's own")


def unpack_tools() -> None:
    """kselftest's harness and runner, and checkpatch, which come only with the kernel's source."""
    directory = CACHE / "kernel-tools"
    wanted = [
        "tools/testing/selftests/kselftest.h",
        "tools/testing/selftests/kselftest_harness.h",
        "tools/testing/selftests/lib.mk",
        "tools/testing/selftests/run_kselftest.sh",
        "tools/testing/selftests/kselftest/prefix.pl",
        "tools/testing/selftests/kselftest/runner.sh",
        "scripts/checkpatch.pl",
        "scripts/spelling.txt",
        "scripts/const_structs.checkpatch",
    ]
    with host.locked(directory):
        missing = [path for path in wanted if not (directory / path).exists()]
        if missing or not (directory / "unpacked").exists():
            members = [f"linux-source-6.12/{path}" for path in missing or wanted]
            host.run(
                "tar", "-xf", source_tarball(), "--strip-components=1", *members, cwd=directory
            )
            (directory / "unpacked").touch()
