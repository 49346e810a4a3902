# SPDX-License-Identifier: MIT
"""tools/bench/tables.py, which writes the figures of the manual."""

import json
import subprocess
import sys

PAGE = """\
===== ========
Model 1 thread
===== ========
Net   ?
===== ========

========== ====== ==== ========== =====
Measure    vaccel Peer Its figure Ratio
========== ====== ==== ========== =====
Round trip ?      ?    ?          ?
Not run    1 s    old  2 s        0.50
========== ====== ==== ========== =====
"""
REFRESHED = """\
===== ========
Model 1 thread
===== ========
Net   1.50
===== ========

========== ======== ==== ========== =====
Measure    vaccel   Peer Its figure Ratio
========== ======== ==== ========== =====
Round trip 0.438 µs PoCL 21.9 µs    0.020
Not run    1 s      old  2 s        0.50
========== ======== ==== ========== =====
"""


def test_tables_get_the_median_run_and_a_missing_row_is_an_error(root, tmp_path):
    rows = [("net, 1 thread", "1/s", ours, 2) for ours in (9, 3, 1)]
    rows.append(("round trip", "us", 0.4381, 21.9))
    page, run = tmp_path / "page.rst", tmp_path / "bench.jsonl"
    page.write_text(PAGE)
    keys = "name", "unit", "ours", "theirs", "peer"
    lines = (json.dumps(dict(zip(keys, (*row, "PoCL"), strict=True))) for row in rows)
    run.write_text("\n".join(lines))
    command = sys.executable, root / "tools/bench/tables.py", page, run
    done = subprocess.run(command, capture_output=True, text=True)
    assert page.read_text() == REFRESHED
    assert (done.returncode, done.stderr) == (1, "not measured, so left as it was: Not run\n")
