# SPDX-License-Identifier: MIT
"""Kernels that are the user's own, and kernels that are too old."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def debian(root):
    """The image, headers and modules of Debian's 6.12."""
    script = """if True:
        import host, kernels
        kernel = kernels.find("6.12", host.ARCH)
        print(kernel.image, kernel.headers, kernel.modules, kernels.IMAGES[host.ARCH], sep="\\n")
    """
    found = subprocess.check_output(
        [sys.executable, "-Bc", script], cwd=root / "tools/vm", text=True
    )
    return [Path(line) for line in found.splitlines()]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_own_image_with_installed_headers(vaccel, debian, tmp_path):
    image, _, modules, _ = debian
    script = "uname -r; ls /dev/vaccel0"
    done = vaccel("vm", "--kernel", image, "--", "sh", "-c", script, cwd=tmp_path)
    assert (done.returncode, done.stdout.split()) == (0, [modules.name, "/dev/vaccel0"])


@pytest.mark.slow
def test_own_build_tree(vaccel, debian, tmp_path):
    image, headers, modules, place = debian
    tree = tmp_path / "linux"
    (tree / place).parent.mkdir(parents=True)
    (tree / place).symlink_to(image)
    for path in headers / "include", modules / "kernel", modules / "modules.builtin":
        (tree / path.name).symlink_to(path)
    (tree / "modules.order").write_text(
        (modules / "modules.order").read_text().replace(".ko", ".o")
    )

    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    arguments = "vm", "--kernel", tree, "--no-module", "uname", "-r"
    done = vaccel(*arguments, cwd=tmp_path, env=environment)
    assert (done.returncode, done.stdout.strip()) == (0, modules.name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--kernel=5.4"], "there is no kernel 5.4: give 6.12, 6.1, newest"),
        (["--kernel=."], "neither a built kernel tree nor a kernel's headers"),
        (["--kernel=vmlinuz-0.1"], "name them with --headers"),
        (["--kernel=vmlinuz-0.1", "--headers=tree"], "cannot find the modules"),
        (["--kernel=tree"], "Image has not been built"),
        (["--kernel=6.1", "--headers=tree"], "has its own headers"),
    ],
)
def test_what_a_kernel_lacks_is_named(vaccel, tmp_path, options, message):
    (tmp_path / "vmlinuz-0.1").touch()
    (tmp_path / "tree/include/generated").mkdir(parents=True)
    (tmp_path / "tree/include/generated/utsrelease.h").write_text('#define UTS_RELEASE "0.1"\n')
    done = vaccel("vm", *options, "true", cwd=tmp_path)
    assert done.returncode == 125
    assert message in done.stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("kernels.find('newest', 'amd64')", "this is Ubuntu 22.04: install a kernel's headers"),
        ("kernels.find('6.1', 'arm64')", "give --kernel /boot/vmlinuz-"),
        ("host.static_busybox('riscv64')", "no static busybox for riscv64 is installed"),
    ],
)
def test_another_distribution_is_told_what_is_missing(root, tmp_path, call, message):
    script = f"""if True:
        import platform
        release = dict(PRETTY_NAME="Ubuntu 22.04", VERSION_CODENAME="jammy")
        platform.freedesktop_os_release = lambda: release
        import host, kernels
        {call}
    """
    done = subprocess.run(
        [sys.executable, "-Bc", script],
        cwd=root / "tools/vm",
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert re.search(f"VmError: .*{message}", done.stderr)


@pytest.mark.parametrize(
    ("release", "supported"),
    [
        ("4.19.0-27-amd64", False),
        ("5.15.0-122-generic", False),
        ("6.0.12", False),
        ("6.1.0-40-amd64", True),
        ("6.10.3", True),
        ("7.0.0-rc1", True),
        ("10.0.1", True),
    ],
)
def test_kbuild_and_dkms_agree_on_what_is_too_old(root, release, supported):
    major, minor = release.split(".")[:2]
    read_kbuild = ["make", "-sf", root / "kmod/Kbuild", "--eval=nothing:", "nothing"]
    done = subprocess.run(
        [*read_kbuild, f"VERSION={major}", f"PATCHLEVEL={minor}"], capture_output=True, text=True
    )
    assert (done.returncode == 0) == supported
    refusal = f"vaccel needs Linux 6.1 or later, and this is {major}.{minor}."
    assert (refusal in done.stderr) != supported

    settings = (root / "tools/packaging/debian/dkms.conf").read_text()
    pattern = re.search(r'^BUILD_EXCLUSIVE_KERNEL="(.*)"', settings, re.MULTILINE)[1]
    assert bool(re.search(pattern, release)) == supported
