# SPDX-License-Identifier: MIT
"""vaccel check follows a program's children whatever they lose, or says that it could not."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

RACE = """\
a, b, x = rt.Stream(), rt.Stream(), rt.empty(4)
with a: rt.ops.cast(1, out=x)
with b: rt.ops.cast(2, out=x)
rt.synchronize()
"""
NOBODY = 65534

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")


@pytest.fixture
def bare(build):
    """The start of a command that has none of the tool's variables."""
    return "env", "-i", f"PYTHONPATH={build}/python"


def as_nobody(*capabilities):
    """The start of a command for another user. The build tree may be in root's home."""
    kept = ",".join(f"+{name}" for name in ("dac_read_search", *capabilities))
    users = f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"
    return "setpriv", *users, f"--inh-caps={kept}", f"--ambient-caps={kept}"


def verdict(done):
    return done.returncode, done.report["program_status"], done.report["errors"]


def test_an_empty_environment(check, script, bare):
    assert verdict(check(*bare, *script(RACE))) == (1, 0, 1)


def test_an_empty_environment_keeps_the_options(check, script, bare, tmp_path):
    (tmp_path / "known").write_text("race:script.py")
    program = script(RACE + "rt.empty(1 << 24)")
    done = check("--suppress", tmp_path / "known", "--fail-alloc", "2", *bare, *program)
    assert (done.report["errors"], done.report["commands"]) == (0, 2)
    assert "OutOfMemory" in done.stderr


def test_a_child_can_opt_out(check, script):
    done = check("env", "VACCEL_CHECK=0", *script(RACE))
    assert (done.returncode, done.report["processes"]) == (0, 0)


def test_the_nearest_command_gets_the_findings(check, script, bare):
    done = check("vaccel", "check", *bare, *script(RACE))
    assert (done.report["program_status"], done.report["processes"]) == (1, 0)


def test_a_child_that_outlives_the_program(check, script, bare):
    command = '(while kill -0 $$; do sleep 0.05; done 2>/dev/null; exec setsid "$@") &'
    done = check("--wait", "300", "sh", "-c", command, "sh", *bare, *script(RACE))
    assert verdict(done) == (1, 0, 1)
    assert done.report["unchecked"] == []


def test_a_daemon_is_named_and_left_running(check):
    done = check("--wait", "1", "sh", "-c", "sleep 300 >/dev/null 2>&1 & echo $!; exit 5")
    daemon = int(done.stdout)
    os.kill(daemon, signal.SIGKILL)
    assert done.returncode == 5
    assert [process["pid"] for process in done.report["unchecked"]] == [daemon]
    assert f"warning: process {daemon} (sleep) went unchecked: it outlived" in done.stderr


def test_a_signal_ends_the_wait_for_a_daemon(tmp_path):
    command = ["vaccel", "check", "--wait", "300", "--json", tmp_path / "out.json"]
    command += ["sh", "-c", "sleep 300 2>/dev/null &"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "waiting up to 300 seconds" in process.stderr.readline()
        process.terminate()
        assert process.wait(60) == 0
    (daemon,) = json.loads((tmp_path / "out.json").read_text())["unchecked"]
    os.kill(daemon["pid"], signal.SIGKILL)


def test_the_shells_own_children_are_not_waited_for():
    command = ["bash", "-c", "exec vaccel check --wait 0 --json >(cat) true"]
    assert json.loads(subprocess.check_output(command))["unchecked"] == []


@needs_root
@pytest.mark.parametrize("is_bare", [False, True])
def test_another_user(check, script, bare, is_bare):
    done = check(*as_nobody(), *(bare if is_bare else ()), *script(RACE))
    assert verdict(done) == (1, 0, 1)
    assert done.report["commands"] == 2


@needs_root
def test_another_user_gets_the_suppressions(check, script, tmp_path, monkeypatch):
    # Our own frames must be skipped even though that user cannot look into our package.
    (tmp_path / "private").mkdir(0o700)
    (tmp_path / "private/python").symlink_to(Path(os.environ["VACCEL_BUILD"], "python"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "private/python"), prepend=os.pathsep)
    (tmp_path / "known").touch(0o600)
    (tmp_path / "known").write_text("race:script.py")
    source = f"""\
import os
from vaccelrt._ffi import lib
rt.Stream, rt.empty, rt.ops.cast  # Imported while they can be read.
os.setuid({NOBODY})
lib.vaccel_check_suppress(os.environb[b"VACCEL_CHECK_SUPPRESS"])
"""
    done = check("--suppress", tmp_path / "known", *script(source + RACE))
    assert (verdict(done), done.report["commands"]) == ((0, 0, 0), 2), done.stderr


@needs_root
def test_a_child_that_gains_rights_takes_no_settings_and_is_named(script, bare):
    command = [*as_nobody("setuid", "setgid"), "vaccel", "check", "--json", "/dev/stdout"]
    command += ["setpriv", "--reuid=0", *bare, *script(RACE)]
    done = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(done.stdout)
    assert (report["program_status"], report["processes"], len(report["unchecked"])) == (0, 0, 1)
    assert "went unchecked: it has gained rights" in done.stderr
