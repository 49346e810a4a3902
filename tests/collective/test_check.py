# SPDX-License-Identifier: MIT
"""The checker, the shuffler and the tracer on the ranks of mistakes.c, and the manual's example."""

import json
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("mistakes.c")


def marked(name):
    lines = SOURCE.read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if line.endswith(f"/* {name} */")]


def lines_of(finding):
    assert all(access["file"].endswith(SOURCE.name) for access in finding["accesses"])
    return [access["line"] for access in finding["accesses"]]


@pytest.fixture
def errors(vaccel, build, tmp_path):
    """errors(NAME) checks one program, which must itself succeed, and returns its errors."""

    def run(*arguments, options=()):
        program = build / "tests/collective/mistakes"
        done = vaccel("check", "--json", tmp_path / "r.json", *options, "--", program, *arguments)
        report = json.loads((tmp_path / "r.json").read_text())
        assert report["program_status"] == 0, done.stderr
        assert report["processes"] >= 2
        assert report["commands"]
        assert not report["unchecked"]
        return [finding for finding in report["findings"] if finding["severity"] == "error"]

    return run


@pytest.mark.parametrize("options", [(), ("--shuffle", "1"), ("--shuffle", "2")], ids=str)
def test_a_correct_program_has_no_errors(errors, options):
    assert errors("correct", options=options) == []


@pytest.mark.slow
def test_a_slow_rank_is_no_deadlock(errors):
    assert errors("slow") == []


def test_a_collective_is_an_access_on_its_stream(errors):
    findings = errors("races")
    assert all(re.search(r"found by rank [01] of 2\n", finding["text"]) for finding in findings)
    assert sorted((lines_of(finding), finding["kind"]) for finding in findings) == [
        (marked("unwaited"), "race"),
        (marked("wrong_stream"), "race"),
        (marked("changed"), "race"),
        (marked("reused"), "reused-in-use"),
    ]


@pytest.mark.parametrize("way", [(), ("sockets",), ("namespaces",)], ids=str)
def test_a_mismatch_is_one_finding_with_each_ranks_line(errors, way):
    if "namespaces" in way and subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        pytest.skip("this user cannot make a network namespace")
    (finding,) = errors("mismatch", *way)
    assert finding["kind"] == "collective-mismatch"
    assert lines_of(finding) == marked("mismatch")
    assert [(access["action"], access["stream"]) for access in finding["accesses"]] == [
        ("broadcast of 4 uint32 from rank 0", 'ranks 0, 2 of communicator "world"'),
        ("broadcast of 3 uint32 from rank 0", 'rank 1 of communicator "world"'),
    ]


def test_a_call_that_another_rank_never_makes(errors):
    (finding,) = errors("extra")
    assert (finding["kind"], lines_of(finding)) == ("collective-mismatch", marked("extra"))


def test_a_cycle_through_the_hosts_waits(errors):
    (finding,) = errors("cycle")
    assert (finding["kind"], lines_of(finding)) == ("collective-cycle", marked("cycle"))


def test_opposite_orders_that_do_not_hang(errors):
    (finding,) = errors("order")
    before, common, after = marked("order")
    assert finding["kind"] == "collective-cycle"
    # Either rank may be the first to say so.
    assert lines_of(finding) in ([before, common, common], [common, after, before])


def test_one_trace_has_every_rank(vaccel, build, tmp_path):
    path = tmp_path / "trace.json"
    done = vaccel("trace", "-o", path, "--", build / "tests/collective/mistakes", "correct")
    assert done.returncode == 0, done.stderr
    events = json.loads(path.read_text())["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    sums = sorted(
        (e["args"]["number"], names[e["pid"]], e["args"]["on"])
        for e in events
        if e["name"] == "all_reduce" and e["cat"] == "stream"
    )
    assert sums == [
        (number, f"mistakes, rank {rank}", 'communicator "world"')
        for number in (2, 3, 4)
        for rank in (0, 1)
    ]


def test_the_manuals_example(build):
    done = subprocess.run(
        [build / "examples/all_reduce"], capture_output=True, text=True, check=True
    )
    assert sorted(done.stdout.splitlines()) == ["rank 0: 3 30", "rank 1: 3 30"]
