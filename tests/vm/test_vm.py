# SPDX-License-Identifier: MIT
"""`vaccel vm` carries a command's surroundings in and its results out, and notices trouble."""

import os
import random

import pytest


@pytest.fixture
def shell(vaccel, tmp_path):
    directory = tmp_path / "it's a, directory"
    directory.mkdir()

    def run(script, *arguments, options=("--no-module",), **keywords):
        command = ["vm", *options, "--", "sh", "-c", script, "sh", *arguments]
        return vaccel(*command, cwd=directory, **keywords)

    run.directory = directory
    return run


def test_streams_and_status_are_unchanged(shell):
    data = random.Random(0).randbytes(1 << 20)
    done = shell("sleep 999 & cat; printf 'a\\r\\nb' >/dev/stderr; exit 7", input=data, text=False)
    assert done.returncode == 7
    assert done.stdout == data
    assert done.stderr.endswith(b"a\r\nb")


def test_text_stays_text_and_only_the_working_directory_is_written(shell, tmp_path):
    words = ["", "a b", "$(id) `id`", "'\"\\", "line\nbreak", "*", "é"]
    (tmp_path / "outside").write_text("host")
    script = """printf '%s|' "$@" "$WORDS"; cat ../outside; echo guest >../outside
        echo made >inside; test -w /etc/passwd || echo ' read-only'"""
    done = shell(script, *words, env=os.environ | {"WORDS": "".join(words)})
    assert done.stdout == "|".join([*words, "".join(words), "host read-only\n"])
    assert (shell.directory / "inside").read_text() == "made\n"
    assert (tmp_path / "outside").read_text() == "host"


def test_nothing_is_added_to_the_environment(vaccel, tmp_path):
    given = {name: os.environ[name] for name in ("HOME", "XDG_CACHE_HOME") if name in os.environ}
    given["PATH"] = "/usr/bin"
    done = vaccel("vm", "--no-module", "env", env=given | {"TMPDIR": "/tmp"}, cwd=tmp_path)
    assert dict(line.split("=", 1) for line in done.stdout.splitlines()) == given


def test_a_writable_root_changes_in_memory_only(shell):
    script = "echo guest >/etc/vaccel-test && cat /etc/vaccel-test"
    assert shell(script, options=["--no-module", "--writable"]).stdout == "guest\n"
    assert not os.path.exists("/etc/vaccel-test")


def test_an_ordinary_user_has_the_devices(shell):
    script = "test $(id -u) != 0 && test -w /dev/vaccel1 && ulimit -l"
    done = shell(script, options=["--user", "-p", "devices=2"])
    assert (done.returncode, done.stdout) == (0, "8192\n")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo '<4>WARNING: CPU: 0 PID: 1 at test' >/dev/kmsg", "WARNING: CPU"),
        ("echo c >/proc/sysrq-trigger", "Kernel panic"),
    ],
)
def test_kernel_trouble_fails_the_run(shell, script, message):
    done = shell(script)
    assert done.returncode == 125
    assert message in done.stderr


def test_the_kernel_may_patch_code_that_another_cpu_runs(shell):
    script = """while :; do /run/vaccel/busybox usleep 100; done &
        for state in $(seq 50 | sed 's/.*/1 0/'); do
            echo $state >/sys/kernel/tracing/events/sched/sched_wakeup/enable || exit
        done"""
    done = shell(script)
    assert done.returncode == 0, done.stderr


def test_a_snapshot_also_serves_parallel_cpus(shell):
    assert shell("nproc", options=["--no-module", "--parallel"]).stdout == "2\n"


def test_timeout(shell):
    assert shell("sleep 999", options=["--no-module", "--timeout", "1"]).returncode == 124


def test_unknown_command(vaccel):
    done = vaccel("vm", "--", "no-such-program")
    assert done.returncode == 127
    assert "no-such-program" in done.stderr


def test_the_module_loads_without_configfs(shell):
    script = """umount /sys/kernel/config
        /run/vaccel/busybox chroot /proc/1/root /run/vaccel/busybox umount /sys/kernel/config
        /run/vaccel/busybox rmmod configfs && /run/vaccel/load-module && ls /dev/vaccel0
        dmesg | grep -c 'vaccel: configfs is not loaded'"""
    done = shell(script, options=["--no-load"])
    assert (done.returncode, done.stdout) == (0, "/dev/vaccel0\n1\n")
