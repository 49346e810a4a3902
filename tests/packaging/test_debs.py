# SPDX-License-Identifier: MIT
"""The life of both packages on a fresh Debian disk, over two boots of the VM.

dpkg installs them while Linux 6.1 runs, so DKMS builds for another kernel than its own, as it does
in an upgrade. The second boot is on that kernel.

An emulated compiler is far too slow for a test. So the guest's has a cache, which the host fills
by making the same build. The guest takes an object from it only for the same sources and flags.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3000)]

ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin",
    "LANG": "C.UTF-8",  # part of the cache's key, so the same for both builds
    "DEBIAN_FRONTEND": "noninteractive",
    "DEBIAN_KERNEL_USE_CCACHE": "1",
    "CCACHE_DIR": "/var/cache/ccache",
    # DKMS copies the sources just before it compiles them.
    "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
}

ON_THE_DISK = """
    mount -o loop disk.img /mnt
    cd /mnt
    mount -t proc proc proc
    mount -t sysfs sysfs sys
    mount -t tmpfs tmpfs run
    mount --rbind /dev dev
    chroot . sh -exc "$1"
    sync
"""

INSTALL = """
    uname -r
    ccache --zero-stats
    dpkg --install /root/*.deb
    ccache --show-stats
"""

USE_AND_PURGE = """
    export SYSTEMD_IGNORE_CHROOT=1 VACCEL_BACKEND=kernel
    /lib/systemd/systemd-udevd --daemon
    echo vermagic $(modinfo -F vermagic vaccel)
    modprobe vaccel hang_ms=3600000
    udevadm settle
    stat -c '%n %G %a' /dev/vaccel0
    cd /home/tester
    runuser -u tester -- python3 /usr/share/vaccel/demo/demo.py out --images 10 2>&1
    rmmod vaccel
    dpkg --purge vaccel-dkms vaccel-runtime
    find /etc /usr /var -iname '*vaccel*' -printf 'left behind: %p\\n'
"""


def dependencies(deb):
    field = subprocess.check_output(["dpkg-deb", "--field", deb, "Depends"], text=True)
    return [dependency.split()[0] for dependency in field.split(",")]


def bootstrap(directory, packages):
    apt = Path("/etc/apt")
    command = [
        *("mmdebstrap", "--quiet", "--variant=apt", f"--include={','.join(packages)}"),
        '--customize-hook=chroot "$1" useradd --create-home --groups render tester',
        # The kernel's own modules are not needed, and depmod would unpack each under emulation.
        "--dpkgopt=path-exclude=/lib/modules/*/kernel/*",
        "--dpkgopt=force-unsafe-io",
        *("bookworm", directory, *apt.glob("sources.list"), *apt.glob("sources.list.d/debian.*")),
    ]
    subprocess.run(command, env=os.environ | {"INITRD": "No"}, check=True)


def fill_compiler_cache(debian, twin):
    """Install in a copy of the root, so that nothing but the cache comes of it."""
    subprocess.run(["cp", "-a", debian, twin], check=True)
    inside = "unshare", "--mount-proc", f"--root={twin}"
    subprocess.run([*inside, "sh", "-ec", INSTALL], env=ENVIRONMENT, check=True)
    cache = Path(ENVIRONMENT["CCACHE_DIR"]).relative_to("/")
    (twin / cache).rename(debian / cache)


@pytest.fixture
def boot(vaccel, tmp_path):
    def run(kernel, script):
        options = [f"--modprobe={module}" for module in ("loop", "crc32c_generic", "ext4")]
        command = "sh", "-ec", ON_THE_DISK, "sh", script
        environment = ENVIRONMENT | {
            name: os.environ[name] for name in ("HOME", "XDG_CACHE_HOME") if name in os.environ
        }
        arguments = "vm", f"--kernel={kernel}", "--no-module", *options, "--", *command
        done = vaccel(*arguments, cwd=tmp_path, env=environment)
        print(done.stdout, done.stderr)
        assert done.returncode == 0
        return done.stdout

    return run


@pytest.fixture
def release(root, build, vaccel, tmp_path):
    """Make disk.img, with the packages in /root and the headers of this release of Linux 6.12."""
    if os.getuid():
        pytest.skip("making a Debian root takes root")
    subprocess.run(["make", "-C", root, f"BUILD={os.path.relpath(build, root)}", "deb"], check=True)
    debs = sorted(build.glob("deb/*.deb"))
    release = vaccel("vm", "--no-module", "uname", "-r", cwd=tmp_path, check=True).stdout.strip()
    packages = [f"linux-headers-{release}", "ccache", "python3-numpy", "dataset-fashion-mnist"]

    debian, twin, disk = tmp_path / "debian", tmp_path / "twin", tmp_path / "disk.img"
    bootstrap(debian, packages + [name for deb in debs for name in dependencies(deb)])
    for deb in debs:
        shutil.copy(deb, debian / "root")
    fill_compiler_cache(debian, twin)
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-d", debian, disk, "2G"], check=True)
    shutil.rmtree(debian)
    shutil.rmtree(twin)
    yield release
    disk.unlink()


def test_installed_under_one_kernel_and_used_under_the_next(release, boot):
    assert release.startswith("6.12.")
    assert boot("6.1", INSTALL).startswith("6.1.")

    output = boot("6.12", USE_AND_PURGE)
    assert f"vermagic {release} " in output
    assert "/dev/vaccel0 render 660" in output
    assert int(re.search(r"(\d+) of 10 right", output)[1]) >= 8
    assert "left behind" not in output
