# SPDX-License-Identifier: MIT
"""Why the checker says nothing when one of these calls is deleted.

The reasons are model-labelled, from each release's source. They hold for the driver's run: another
configuration may need the call. Places are written as in table.py.
"""

TIMER = "it only makes a timer exact"
REPEATED = "another call gives the same order"
OWN_STREAM = "it names the stream that allocated the memory"
NEVER_FREED = "the tensor is a view of a buffer that lasts for the whole run"
FREED_AFTER_WAIT = "the memory is freed only after its own stream has waited for the other"
NO_HANDOVER = "the gathered weights are next used on the same stream"
BACK_PRESSURE = "it only keeps the host from running far ahead, and is reached only if it does"
NO_BUCKET = "it guards the bucket, which these gradients are too large to enter"

HARMLESS = {
    "torchrec 1.7.0": {"memory_stashing.py:331": FREED_AFTER_WAIT},
    "torchrec 1.9.2": {"memory_stashing.py:715": FREED_AFTER_WAIT},
    "deepspeed 0.14.3": {"timer.py:237": TIMER, "timer.py:250": TIMER},
    "deepspeed 0.17.5": {
        "stage_1_and_2.py:1005": REPEATED,  # 1135
        "stage_1_and_2.py:1136": REPEATED,  # 1006
        "timer.py:238": TIMER,
        "timer.py:256": TIMER,
    },
    "deepspeed 0.18.8": {
        "partition_parameters.py:771": OWN_STREAM,
        "partition_parameters.py:1998": NO_HANDOVER,
        "partition_parameters.py:2056": NO_HANDOVER,
        "partitioned_param_coordinator.py:380": BACK_PRESSURE,
        "stage3.py:1620": NEVER_FREED,
        "stage3.py:2042": NEVER_FREED,
        "timer.py:238": TIMER,
        "timer.py:256": TIMER,
    },
    "deepspeed 0.19.0": {
        "stage_1_and_2.py:1188": REPEATED,  # 1183 names the same memory.
        "stage_1_and_2.py:1231": NO_BUCKET,
        "timer.py:238": TIMER,
        "timer.py:256": TIMER,
    },
    "deepspeed 0.19.3": {
        "stage_1_and_2.py:1231": FREED_AFTER_WAIT,
        "stage_1_and_2.py:1239": FREED_AFTER_WAIT,
        "timer.py:238": TIMER,
        "timer.py:256": TIMER,
    },
}

# These calls are needed, so their deletion shows a limit of the checker.
MISSED = {
    "torchrec 1.9.2": {
        "memory_stashing.py:687": "it protects a reused block's earlier work, and this one had none"
    },
}
