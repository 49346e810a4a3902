# SPDX-License-Identifier: MIT
"""A process that has one CPU for both itself and the embedded device's engine."""

import os
import subprocess
import sys

COMMANDS = 5000

SCRIPT = f"""
import os, resource
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import vaccelrt as rt

def switches():
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_nvcsw + usage.ru_nivcsw

x = rt.zeros(4)
x.numpy()
before = switches()
for _ in range({COMMANDS}):
    rt.ops.add(x, 1, out=x)
while not rt.current_stream().query():
    pass
print(switches() - before, int(x.numpy()[0]), os.sched_getscheduler(0) == os.SCHED_OTHER)
"""


def test_commands_gather_rather_than_wake_the_engine_one_by_one():
    env = os.environ | {"VACCEL_BACKEND": "embedded"}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=env, text=True)
    switches, total, keeps_its_policy = printed.split()
    assert (int(total), keeps_its_policy) == (COMMANDS, "True")
    assert int(switches) < COMMANDS / 4
