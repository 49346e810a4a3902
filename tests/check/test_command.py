# SPDX-License-Identifier: MIT
"""vaccel check: statuses, reports, suppressions and shuffling."""

import json
import os
import signal
import subprocess
import sys

import pytest

RACE = """\
a, b, x = rt.Stream(), rt.Stream(), rt.empty(4)
def fill(stream):
    with stream:
        rt.ops.cast(1, out=x)
for _ in range(50):
    fill(a)
    fill(b)
rt.synchronize()
"""


def test_a_cause_is_reported_once_and_fails_the_run(check, script):
    done = check(*script(RACE))
    assert done.returncode == 1
    assert done.stderr.count("vaccel check: race:") == 1
    assert done.stderr.splitlines()[-2:] == [
        "vaccel check: saw 1 process, 2 streams and 100 commands",
        "vaccel check: 1 error, 0 warnings",
    ]
    (finding,) = done.report.pop("findings")
    assert finding["text"] in done.stderr
    assert [(a["action"], a["bytes"], a["line"]) for a in finding["accesses"]] == [
        ("write", 16, 5)
    ] * 2
    assert finding["memory"]["line"] == 2
    counts = {"version": 1, "program_status": 0, "processes": 1, "errors": 1, "warnings": 0}
    gaps = {"unchecked": [], "incomplete": None, "unused_suppressions": []}
    assert done.report == {**counts, "streams": 2, "commands": 100, **gaps}


def test_a_cause_that_several_processes_hit_counts_once(check, script):
    done = check("sh", "-c", 'cd /; "$@" & "$@"; wait', "sh", *script(RACE))
    assert (done.returncode, done.report["processes"], done.report["errors"]) == (1, 2, 1)
    assert (done.report["streams"], done.report["commands"]) == (4, 200)


@pytest.mark.parametrize(("end", "status"), [("os.kill(os.getpid(), 9)", 137), ("os._exit(3)", 3)])
def test_findings_and_counts_survive_a_sudden_end(check, script, end, status):
    done = check(*script(f"{RACE}import os\nfor _ in range(909): fill(b)\n{end}"))
    assert (done.returncode, done.report["program_status"], done.report["errors"]) == (1, status, 1)
    assert [done.report[key] for key in ("processes", "streams", "commands")] == [1, 2, 1009]


def test_a_signal_reaches_the_program_and_the_report_is_written(build, script, tmp_path):
    program = script(RACE + "print(flush=True); input()")
    command = [build / "bin/vaccel", "check", "--json", tmp_path / "out.json", *program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 1
    assert json.loads((tmp_path / "out.json").read_text())["program_status"] == 143


def test_warnings_leave_the_programs_status(check, script):
    done = check(*script("rt.Stream().wait_event(rt.Event()); raise SystemExit(7)"))
    assert (done.returncode, done.report["errors"], done.report["warnings"]) == (7, 0, 1)


def test_memory_left_at_exit_is_a_warning(check, script):
    done = check(*script("import acl; acl.init(); acl.rt.set_device(0)\nacl.rt.malloc(100, 0)"))
    (leak,) = done.report["findings"]
    assert (done.returncode, leak["kind"], leak["accesses"][0]["line"]) == (0, "leak", 3)


def test_a_program_that_uses_no_device_is_named(check):
    done = check("echo", "--json", "-h")
    assert (done.returncode, done.stdout) == (0, "--json -h\n")
    assert done.stderr.splitlines() == [
        "vaccel check: saw 0 processes, 0 streams and 0 commands",
        "vaccel check: warning: there was no device work to check: echo never used a vaccel device",
    ]


def test_a_device_with_no_work_is_no_pass(check, script):
    done = check("--cuda", *script("rt.Stream().wait_stream(rt.Stream()); rt.empty(4)"))
    assert (done.returncode, done.report["processes"], done.report["commands"]) == (0, 1, 0)
    assert "no device work" in done.stderr
    assert "CUDA mode needs vaccelrt in the program's Python" in done.stderr
    assert "0 errors" not in done.stderr


def test_stacks_are_asked_of_the_library(check):
    assert check("--stacks", "printenv", "VACCEL_CHECK_STACKS").stdout == "1\n"


def test_a_log_of_the_programs_own_hides_nothing(check, script, tmp_path):
    done = check("env", f"VACCEL_CHECK_LOG={tmp_path}/own", *script(RACE))
    assert (done.returncode, done.report["errors"]) == (1, 1)
    opened, finding = map(json.loads, (tmp_path / "own").read_text().splitlines())
    assert (list(opened), finding) == (["pid"], done.report["findings"][0])


def test_faulthandler_still_shows_a_real_crash(check, script):
    source = """\
        import ctypes, faulthandler
        faulthandler.enable()
        x, host = rt.empty(4096), rt.empty(4096, pinned=True)
        x.copy_from(host)
        ctypes.string_at(x.address, 1)
    """
    done = check(*script(source))
    assert done.returncode == 128 + signal.SIGSEGV
    assert done.stderr.count("Fatal Python error: Segmentation fault") == 1


def test_awkward_file_names_stay_text(check, script):
    program = script(RACE, 'données "1" %s\\.py')
    assert check(*program).report["findings"][0]["accesses"][0]["file"] == str(program[1])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("check", 2, "no program is named"),
        ("check -- ./absent", 127, "cannot run ./absent"),
        ("check --json old.json -- ./absent", 127, "cannot run ./absent"),
        ("check --json absent/out.json touch ran", 2, "cannot write absent/out.json"),
        ("check --json . touch ran", 2, "Is a directory"),
        ("check --json new --sarif ./new touch ran", 2, "another output goes to the same file"),
        ("check --sarif old.json touch ran old.json", 2, "would replace a file on the program's"),
        ("check --wait soon touch ran", 2, "'soon' is not a whole number"),
        ("check --shuffle -1 touch ran", 2, "'-1' is not a whole number"),
        ("check --suppress absent touch ran", 2, "cannot read absent"),
        ("check --suppress old.json touch ran", 2, "old.json:1: a suppression is KIND:PATTERN"),
        ("inject touch ran", 2, "no fault is named"),
        ("inject --hang 0 touch ran", 2, "'0' is not a whole number from 1"),
        ("inject --hang 1 --unplug 2 touch ran", 2, "only one of"),
        ("inject --context 2 touch ran", 2, "needs a fault"),
        ("trace touch ran", 2, "-o FILE"),
        ("trace -o old.json ./absent", 127, "cannot run ./absent"),
        ("status --watch=0", 2, "--watch takes"),
        ("status --watch soon", 2, "--watch takes"),
    ],
)
def test_a_bad_command_line_runs_nothing_and_loses_nothing(
    vaccel, tmp_path, arguments, status, message
):
    (tmp_path / "old.json").write_text("earlier")
    done = vaccel(*arguments.split(), cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert done.returncode == status
    assert message in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.json": "earlier"}


@pytest.mark.parametrize(
    ("text", "errors"),
    [
        ("race:script.py:5", 0),
        ("\ufeff# known\r\n\r\n RACE : fill \r\n", 0),
        ("*:*/scr?pt.py\n", 0),
        ("race:script.py:5  # known: see #12\r\n", 0),
        ("\ufeffrace:.//./script.py\t#known", 0),
        ("race:other.py # script.py\nrace:script.py#1\n", 1),
        ("race:script.py:6\nhost-race:script.py\nrace:cript.py\n", 1),
    ],
)
def test_suppressions(check, script, tmp_path, text, errors):
    (tmp_path / "known").write_text(text)
    done = check("--suppress", "known", *script("import os; os.chdir('/');" + RACE), cwd=tmp_path)
    assert done.returncode == done.report["errors"] == errors
    assert len(done.report["unused_suppressions"]) == errors * text.count("\n")


def test_a_hash_may_be_part_of_a_suppressed_name(check, script, tmp_path):
    (tmp_path / "known").write_text("race:try #2.py\nrace:try #2.py # known\n")
    done = check("--suppress", tmp_path / "known", *script(RACE, "try #2.py"))
    assert (done.returncode, done.report["unused_suppressions"]) == (0, [])


def test_a_suppression_that_no_process_matched_is_named(check, script, tmp_path):
    known = tmp_path / "known"
    known.write_text("\ufeff# a: b\r\nrace:one.py\r\n\r\nrace:gone.py\r\nrace:two.py\r\n*:fill\r\n")
    programs = *script(RACE, "one.py"), *script(RACE, "two.py")
    done = check("--suppress", known, "sh", "-c", '"$1" "$2"; "$3" "$4"', "sh", *programs)
    assert done.returncode == 0
    assert done.report["unused_suppressions"] == [{"line": 4, "text": "race:gone.py"}]
    assert f"{known}:4: this suppression matched nothing: race:gone.py\n" in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"race:a\nrase:b\n", ':2: "rase" is no kind'),
        ("race:a\n".encode("utf-16"), "not UTF-8"),
        (b"race:a\rrace:b\r", "line feed"),
    ],
)
def test_bad_suppressions_are_refused(vaccel, tmp_path, content, message):
    (tmp_path / "known").write_bytes(content)
    done = vaccel("check", "--suppress", tmp_path / "known", "true")
    assert done.returncode == 2
    assert message in done.stderr


def test_shuffling_turns_a_missing_wait_into_wrong_numbers(vaccel, programs):
    def seen(seed, *arguments):
        program = sys.executable, programs / "missing_wait.py", *arguments
        return json.loads(vaccel("check", "--shuffle", seed, *program).stdout)

    right, first, second = list(range(1, 21)), seen("1"), seen("2")
    assert right != first != second != right
    assert seen("1") == first
    assert seen("1", "fixed") == right


@pytest.mark.parametrize("options", [(), ("--shuffle", "1")])
def test_correct_random_programs_are_right_and_silent(check, build, options):
    environment = {**os.environ, "PROGRAMS": "100"}
    done = check(*options, build / "tests/runtime/random_programs", env=environment)
    assert (done.returncode, done.report["findings"]) == (0, []), done.stdout
    assert done.report["processes"]


def test_the_manuals_report_is_real(vaccel, root):
    examples = root / "Documentation/examples"
    done = vaccel("check", sys.executable, examples / "race.py")
    assert done.stderr.replace(f"{examples}/", "") == (examples / "race.txt").read_text()
