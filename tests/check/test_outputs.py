# SPDX-License-Identifier: MIT
"""The command writes each file whole or not at all, and never over an input."""

import json
import os
import resource
import stat
import subprocess

import pytest

RACE = """\
a, b, x = rt.Stream(), rt.Stream(), rt.empty(4)
with a: rt.ops.cast(1, out=x)
with b: rt.ops.cast(2, out=x)
for _ in range(300):
    with b: rt.ops.cast(2, out=x)
rt.synchronize()
print("finished")
"""
WRITERS = pytest.mark.parametrize("writer", ["check --json", "check --sarif", "trace -o"])


@pytest.fixture
def on_small_disk(tmp_path):
    """run(commands, *arguments) runs a shell script in tmp_path, where disk/ holds 2 MiB."""
    (tmp_path / "disk").mkdir()

    def run(commands, *arguments):
        setup = "mount -t tmpfs -o size=2m none disk || exit; fill() { cat /dev/zero >disk/fill; }"
        command = ["unshare", "-rm", "sh", "-c", f"{setup} 2>/dev/null\n{commands}", "sh"]
        return subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)

    if run("true").returncode:
        pytest.skip("this user cannot mount a tmpfs in a namespace")
    return run


@pytest.mark.parametrize("link", ["", "ln disk/out disk/twin"])
@pytest.mark.parametrize("writer", ["check --stacks --json", "trace -o"])
def test_a_full_disk_keeps_the_old_file(on_small_disk, script, writer, link):
    commands = f"""touch disk/out; {link}
        [ -z "{link}" ] && echo old >disk/out; fill; ls -lA disk >before
        vaccel {writer} disk/out "$@"; echo $?; ls -lA disk | cut -c-30 >after
        cut -c-30 before | cmp - after; cat disk/out"""
    done = on_small_disk(commands, *script("rt.zeros(4)"))
    assert done.stdout == ("1\n" if link else "1\nold\n")
    assert "cannot write disk/out: No space left on device" in done.stderr


@pytest.mark.parametrize(("writer", "status"), [("check --json", 1), ("trace -o", 0)])
def test_a_full_tmpdir_costs_nothing(on_small_disk, script, tmp_path, writer, status):
    done = on_small_disk(f'fill; TMPDIR=disk vaccel {writer} out "$@"', *script(RACE))
    assert (done.returncode, done.stdout) == (status, "finished\n")
    assert "cannot be in disk: No space left on device" in done.stderr
    assert json.loads((tmp_path / "out").read_text())["traceEvents" if status == 0 else "findings"]


def test_a_tmpdir_that_fills_up_spares_the_program_and_the_old_trace(
    on_small_disk, script, tmp_path
):
    (tmp_path / "out").write_text("old")
    program = script(RACE.replace("300", "10_000"))
    done = on_small_disk('TMPDIR=disk vaccel trace -o out "$@"; echo $?; ls -A disk', *program)
    assert (done.stdout, (tmp_path / "out").read_text()) == ("finished\n1\n", "old")
    assert "could not write to the log in disk: No space left on device" in done.stderr


def test_a_finding_that_cannot_be_logged_is_no_pass(check, script):
    source = """\
        import resource, signal
        a, b, x = rt.Stream(), rt.Stream(), rt.empty(4)
        with a: rt.ops.cast(1, out=x)
        with b: rt.ops.cast(1, out=rt.empty(4))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))
        with b: rt.ops.cast(2, out=x)
    """
    done = check(*script(source))
    assert (done.returncode, done.report["program_status"]) == (1, 0)
    assert done.report["incomplete"].endswith("File too large")


def test_two_reports_are_both_replaced_or_neither(vaccel, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))

    for name in "ab":
        (tmp_path / name).write_text("old")
    done = vaccel("check", "--json", "a", "--sarif", "b", "true", cwd=tmp_path, preexec_fn=limit)
    assert done.returncode == 1
    assert "cannot write b: File too large" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}


@pytest.mark.parametrize("redirection", ["", "2>&-"])
def test_closed_output_does_not_cost_the_report(script, tmp_path, redirection):
    (tmp_path / "out").write_text("old")
    reader, writer = os.pipe()
    os.close(reader)
    # Like a C program, it would be ended by a write to the pipe. It makes none of its own.
    prelude = "import signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL); print = len\n"
    program = script(prelude + RACE + RACE)
    command = ["sh", "-c", f'exec vaccel check --json out "$@" {redirection}', "sh", *program]
    done = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=writer)
    os.close(writer)
    report = json.loads((tmp_path / "out").read_text())
    assert (done.returncode, report["errors"], report["incomplete"]) == (1, 2, None)
    assert report["program_status"] == 0


@WRITERS
@pytest.mark.parametrize(
    ("output", "program", "role"),
    [
        ("job", "./job", "the program"),
        ("symbolic", "job", "the program"),
        ("hard", "sh job", "a file on the program's command line"),
        ("job", "true --config=symbolic", "a file on the program's command line"),
        ("job", "true job::test_it", "a file on the program's command line"),
        ("job", "sh <job", "the program's input"),
    ],
)
def test_no_output_replaces_the_program(tmp_path, writer, output, program, role):
    (tmp_path / "job").touch(0o755)
    (tmp_path / "job").write_text("#!/bin/sh\n")
    (tmp_path / "symbolic").symlink_to("job")
    (tmp_path / "hard").hardlink_to(tmp_path / "job")
    command = ["sh", "-c", f"PATH=$PWD:$PATH; vaccel {writer} {output} {program}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert f"cannot write {output}: that would replace {role}" in done.stderr
    assert (tmp_path / "job").read_text() == "#!/bin/sh\n"


def test_no_report_replaces_the_suppressions(vaccel, tmp_path):
    (tmp_path / "known").write_text("race:a")
    done = vaccel("check", "--json", "known", "--suppress", "./known", "true", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "known").read_text()) == (2, "race:a")


@WRITERS
def test_links_and_permissions_stay(vaccel, tmp_path, writer):
    (tmp_path / "real").mkdir()
    target, link, twin = tmp_path / "real/out", tmp_path / "link", tmp_path / "twin"
    link.symlink_to("real/out")

    def write():
        assert vaccel(*writer.split(), link, "true", umask=0o027).returncode == 0
        assert link.is_symlink()
        assert json.loads(target.read_text())
        return stat.S_IMODE(target.stat().st_mode), target.stat().st_uid

    assert write() == (0o640, os.getuid())
    owner = os.getuid() or 65534
    os.chown(target, owner, -1)
    target.chmod(0o604)
    assert write() == (0o604, owner)
    twin.hardlink_to(target)
    twin.write_text("longer than the new content " * 1000)
    assert write() == (0o604, owner)
    assert twin.samefile(target)
    assert os.listdir(tmp_path / "real") == ["out"]


def test_a_mounted_file_in_a_folder_that_cannot_be_written(on_small_disk, tmp_path):
    (tmp_path / "out").write_text("old")
    commands = """touch disk/out; mount -o remount,ro disk; mount --bind out disk/out
        vaccel check --json disk/out true"""
    assert on_small_disk(commands).returncode == 0
    assert json.loads((tmp_path / "out").read_text())["version"] == 1


@pytest.mark.parametrize(
    "command",
    [
        "vaccel trace -o /dev/stdout echo first",
        "vaccel trace -o /dev/stdout echo first >file; cat file",
        "echo first >file; vaccel trace -o /dev/fd/7 true 7>>file; cat file",
        "mkfifo pipe; echo first; cat pipe & vaccel trace -o pipe true; wait; test -p pipe",
    ],
)
def test_descriptors_and_pipes(tmp_path, command):
    printed = subprocess.check_output(["sh", "-c", command], cwd=tmp_path, text=True, timeout=60)
    assert json.loads(printed.removeprefix("first\n"))["traceEvents"] == []
    assert printed.startswith("first\n")
