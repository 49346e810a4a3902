# SPDX-License-Identifier: MIT
"""vaccel dump. What a dump holds is tested in kselftest/report.c."""

import pytest

SCRIPT = """
    dump=/sys/class/vaccel/vaccel0/device/devcoredump
    "$1" -t a_hang_is_logged_once >/dev/null
    until [ -e $dump ]; do sleep 0.1; done
    /run/vaccel/as-user "$2" dump || echo "user: $?"
    "$2" dump --clear >/dev/full || echo "full: $?"
    "$2" dump --clear
    while [ -e $dump ]; do sleep 0.1; done
    "$2" dump || echo "cleared: $?"
"""


@pytest.mark.slow
def test_a_dump_is_printed_and_cleared(vaccel, build):
    programs = build / "kselftest/hang", build / "bin/vaccel"
    done = vaccel("vm", "--no-load", "--timeout=300", "--", "sh", "-ec", SCRIPT, "sh", *programs)
    assert done.returncode == 0, done.stderr
    fields = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    assert (fields["user"], fields["full"], fields["cleared"]) == ("1", "1", "1")
    assert (fields["device"], fields["error"]) == ("vaccel0", "-62")
    assert fields["why"].endswith("hung: past its budget of 500 ms")
    assert len(fields["command"].split()) == 64
    for complaint in "which takes root", "cannot write the output", "no device of vaccel.ko has":
        assert complaint in done.stderr
