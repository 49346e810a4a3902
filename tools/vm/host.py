# SPDX-License-Identifier: MIT
"""What the other files need of the host: its programs, the cache, and Debian's archive."""

import contextlib
import fcntl
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vaccel")
HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
SYSTEM = platform.freedesktop_os_release()
RELEASE = SYSTEM.get("VERSION_CODENAME")
# Only the archives of Debian 12 and 13 have the kernels that go by a name.
HAS_ARCHIVE = RELEASE in ("bookworm", "trixie")


class VmError(Exception):
    """A failure whose text is all that the user needs."""


def say(text: str) -> None:
    print(f"vaccel vm: {text}", file=sys.stderr, flush=True)


def need(program: str, package: str) -> str:
    path = shutil.which(program)
    if not path:
        raise VmError(f"{program} is not installed; Debian has it in {package}")
    return path


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Return what the command prints, which is shown only if it fails."""
    environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MAKELEVEL")}
    done = subprocess.run(
        command,
        cwd=cwd,
        env=environment | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode:
        raise VmError(f"{' '.join(map(str, command))} failed:\n{done.stdout.rstrip()}")
    return done.stdout


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Make the directory, and keep other runs out of it."""
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Archive:
    """The host's apt sources, with package lists of our own: no root, and any architecture.

    With suites, those of the host's Debian mirror take the place of its sources.
    """

    def __init__(self, scratch: Path, arch: str, suites: Sequence[str]) -> None:
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "archives/partial").mkdir(parents=True)
        self.scratch = scratch
        self.options = scratch / "apt.conf"
        self.options.write_text(f"""
            #clear APT::Update::Post-Invoke-Success;
            #clear APT::Architectures;
            APT::Architectures {{ "{ARCH}"; "{arch}"; }};
            Acquire::Languages "none";
            Acquire::GzipIndexes "false";
            Dir::State::Lists "{scratch}/lists";
            Dir::State::Status "/dev/null";
            Dir::Cache "{scratch}";
            Dir::Cache::archives "archives";
            Dir::Cache::pkgcache "packages.bin";
        """)
        if suites:
            self._use_suites(suites)
        run("apt-get", "-c", self.options, "update")

    def _use_suites(self, suites: Sequence[str]) -> None:
        form = "--format=$(RELEASE) $(REPO_URI)"
        listing = run("apt-get", "indextargets", "--no-release-info", form)
        mirror = re.search(r"^(?:bookworm|trixie|stable|oldstable) (\S+)$", listing, re.MULTILINE)
        if not mirror:
            raise VmError("apt's sources name no mirror of Debian 12 or 13")
        sources = self.scratch / "sources.list"
        sources.write_text(
            "".join(f"deb [signed-by={KEYRING}] {mirror[1]} {suite} main\n" for suite in suites)
        )
        with self.options.open("a") as options:
            options.write(f"""
                Dir::Etc::SourceList "{sources}";
                Dir::Etc::SourceParts "/dev/null";
                Dir::Etc::Preferences "/dev/null";
                Dir::Etc::PreferencesParts "/dev/null";
                APT::Default-Release "{suites[-1]}";
            """)

    def dependencies(self, package: str) -> list[str]:
        listing = run("apt-cache", "-c", self.options, "depends", package)
        return re.findall(r"Depends: <?([^\s:>]+)", listing)

    def unpack(self, packages: list[str], root: Path) -> None:
        run("apt-get", "-c", self.options, "download", *packages, cwd=self.scratch)
        self._extract(root)

    def unpack_with_dependencies(self, packages: list[str], root: Path) -> None:
        only_fetch = "--download-only", "--no-install-recommends", "-oDebug::NoLocking=1"
        run("apt-get", "-c", self.options, "install", "--yes", *only_fetch, *packages)
        self._extract(root)

    def _extract(self, root: Path) -> None:
        for deb in [*self.scratch.glob("*.deb"), *self.scratch.glob("archives/*.deb")]:
            run("dpkg", "-x", deb, root)
            deb.unlink()


@contextlib.contextmanager
def archive(arch: str = ARCH, suites: Sequence[str] = ()) -> Iterator[Archive]:
    need("apt-get", "apt")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="apt-", dir=CACHE) as scratch:
        yield Archive(Path(scratch), arch, suites)


def fetched_package(package: str, arch: str = ARCH) -> Path:
    """The root of a package's files, unpacked in the cache."""
    directory = CACHE / "packages" / f"{package}-{arch}"
    with locked(directory):
        if not (directory / "root").exists():
            say(f"fetching {package} into {directory}")
            with archive(arch) as debian:
                debian.unpack([f"{package}:{arch}"], debian.scratch / "root")
                (debian.scratch / "root").rename(directory / "root")
    return directory / "root"


def static_busybox(arch: str) -> Path:
    """Debian and Ubuntu have another busybox at the same path, which needs libraries."""
    installed = shutil.which("busybox", path="/usr/bin:/bin:/usr/sbin") if arch == ARCH else None
    if installed and subprocess.run(["ldd", installed], capture_output=True).returncode:
        return Path(installed)
    if not HAS_ARCHIVE:
        raise VmError(f"no static busybox for {arch} is installed; Debian has it in busybox-static")
    return next(fetched_package("busybox-static", arch).glob("**/bin/busybox"))


def relocate_headers(draft: Path, package: str, root: Path) -> None:
    """Debian's kernel headers name their common half by its installed path: put root before it."""
    makefile = draft / "usr/src" / package / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))
