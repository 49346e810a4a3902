# SPDX-License-Identifier: MIT
"""vaccel check --sarif, against what GitHub code scanning reads."""

import json
import os
from urllib.parse import unquote

import pytest

RACE = """\
def race():
    a, b, x = rt.Stream(), rt.Stream(), rt.empty(4)
    with a: rt.ops.cast(1, out=x)
    with b: rt.ops.cast(2, out=x)
    rt.synchronize()
"""


@pytest.fixture
def sarif(vaccel, tmp_path):
    """sarif(*command) is the one run of the file, made from a folder inside repo/."""
    for folder in ".git", "src", "work":
        (tmp_path / "repo" / folder).mkdir(parents=True)

    def run(*command):
        vaccel("check", "--sarif", "out.sarif", *command, cwd=tmp_path / "repo/work")
        log = json.loads((tmp_path / "repo/work/out.sarif").read_text())
        assert log["version"] == "2.1.0"
        (only,) = log["runs"]
        return only

    return run


def place(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


def test_results_are_at_lines_of_the_repository(sarif, script, tmp_path):
    source = RACE + "race(); rt.Stream().wait_event(rt.Event())"
    python, _ = script(source, "repo/src/é #{1}:.py")
    (tmp_path / "link").symlink_to("repo")
    run = sarif(python, tmp_path / "link/src/é #{1}:.py")
    uri = "src/%C3%A9%20%23%7B1%7D%3A.py"
    race, warning = run["results"]
    assert (race["ruleId"], race["level"], place(*race["locations"])) == ("race", "error", (uri, 5))
    assert [place(related) for related in race["relatedLocations"]] == [(uri, n) for n in (4, 5, 3)]
    assert "é #{{1}}:.py:4" in race["message"]["text"]
    assert (warning["level"], place(*warning["locations"])) == ("warning", (uri, 7))
    rules = run["tool"]["driver"]["rules"]
    assert [rule["id"] for rule in rules] == ["race", "unrecorded-event"]
    for key in "shortDescription", "fullDescription", "help":
        assert all(rule[key]["text"] for rule in rules)
    assert unquote(run["originalUriBaseIds"]["%SRCROOT%"]["uri"]) == f"file://{tmp_path}/repo/"
    assert run["invocations"] == [{"executionSuccessful": True, "toolExecutionNotifications": []}]


def test_a_race_outside_the_repository_is_shown_at_its_caller(sarif, script, tmp_path):
    script(RACE, "library.py")
    program = script("import library\nlibrary.race()", "repo/src/main.py")
    path = f"PYTHONPATH={tmp_path}:{os.environ['PYTHONPATH']}"
    (race,) = sarif("env", path, *program)["results"]
    assert place(*race["locations"]) == ("src/main.py", 3)
    assert place(race["relatedLocations"][0]) == (f"file://{tmp_path}/library.py", 4)
    frames = [place(frame["location"]) for frame in race["stacks"][1]["frames"]]
    assert frames[-2:] == [(f"file://{tmp_path}/library.py", 5), ("src/main.py", 3)]


def test_a_packages_backward_function_is_shown_at_the_users_forward_call(sarif, script, tmp_path):
    library = """\
        import ctypes, os, threading
        a, b, x = rt.Stream(), rt.Stream(), rt.empty(4)
        checker = ctypes.CDLL("libvaccelrt.so.0", os.RTLD_NOLOAD)
        checker.vaccel_check_site.restype = ctypes.c_uint64
        def backward(site):
            checker.vaccel_check_set_forward_site(ctypes.c_uint64(site))
            with b: rt.ops.cast(2, out=x)
        def train():
            with a: rt.ops.cast(1, out=x)
            thread = threading.Thread(target=backward, args=[checker.vaccel_check_site()])
            thread.start(), thread.join(), rt.synchronize()
    """
    script(library, "repo/src/library.py")
    (tmp_path / "repo/src/library-1.dist-info").mkdir()
    (tmp_path / "repo/src/library-1.dist-info/RECORD").write_text("library.py,,\n")
    (race,) = sarif(*script("import library\nlibrary.train()", "repo/src/main.py"))["results"]
    assert place(*race["locations"]) == ("src/main.py", 3)


def test_a_run_with_no_device_work_says_so(sarif):
    run = sarif("true")
    (notification,) = run["invocations"][0]["toolExecutionNotifications"]
    assert (run["results"], notification["level"]) == ([], "warning")
