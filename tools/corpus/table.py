# SPDX-License-Identifier: MIT
"""The releases that `make corpus` runs, and the races that each must show.

Documentation/real-races.rst says why each race is real.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import missing
from releases import PYTORCH, Release


@dataclass(frozen=True)
class Run:
    release: Release
    command: str
    """A driver's name, and its arguments."""
    races: Sequence[str] = ()
    """A finding is expected at each of these, and at no other place. Each is the end of a FILE:LINE
    of the library, or several of them that one finding must have."""
    ranks: int = 1
    is_fix: bool = False
    """Its waits are then deleted in turn."""
    streams: int = 2
    """The fewest that the driver must reach, or its silence would mean nothing."""

    def __str__(self) -> str:
        return f"{self.release}: {self.command}"


def pair(
    bad: Release,
    fixed: Release,
    command: str,
    races: Sequence[str],
    *,
    kept: Sequence[str] = (),
    ranks: int = 1,
) -> list[Run]:
    """`kept` are the fixed release's other races, which it did not set out to fix."""
    return [
        Run(bad, command, races, ranks),
        Run(fixed, command, kept, ranks, is_fix=True),
    ]


ACCELERATE = "accelerate==1.16.0"


def timm(version: str) -> Release:
    return Release("timm", version, hides=["transformers"])


def transformers(version: str) -> Release:
    return Release("transformers", version, hides=["torchvision"])


def diffusers(version: str, hub: str = "") -> Release:
    needs = [ACCELERATE, f"huggingface_hub=={hub}"] if hub else [ACCELERATE]
    return Release("diffusers", version, needs)


def deepspeed(version: str, *supplies: Callable[[], None]) -> Release:
    return Release("deepspeed", version, supplies=supplies)


def opennmt(version: str) -> Release:
    return Release("OpenNMT-py", version, supplies=[missing.opennmt_packages])


def torchrec(version: str) -> Release:
    return Release("torchrec", version, supplies=[missing.fbgemm_types])


SHIPPED = [
    *pair(timm("1.0.29"), timm("1.0.30"), "timm_prefetch", ["loader.py:139", "loader.py:140"]),
    *pair(
        transformers("5.19.0"),
        transformers("5.20.0"),
        "transformers_generate",
        ["cache_utils.py:78 cache_utils.py:84", "cache_utils.py:145 cache_utils.py:84"],
    ),
    *pair(
        diffusers("0.34.0", hub="0.36.0"),
        diffusers("0.35.0", hub="0.36.0"),
        "diffusers_offload",
        ["group_offloading.py:179"],
    ),
    *pair(
        diffusers("0.35.2", hub="0.36.0"),
        diffusers("0.36.0", hub="0.36.0"),
        "diffusers_offload --record-stream",
        ["group_offloading.py:243 group_offloading.py:157"],
    ),
    *pair(
        diffusers("0.40.0", hub="1.33.0"),
        diffusers("0.41.0"),
        "diffusers_offload --disk --leaves",
        ["group_offloading.py:312 group_offloading.py:267"],
    ),
    *pair(
        torchrec("1.6.1"),
        torchrec("1.7.0"),
        "torchrec_stash",
        ["memory_stashing.py:195 memory_stashing.py:209"],
    ),
    Run(
        torchrec("1.7.0"),
        "torchrec_stash --two-streams",
        ["memory_stashing.py:251 memory_stashing.py:326"],
    ),
    Run(torchrec("1.9.2"), "torchrec_stash --two-streams", is_fix=True),
    Run(opennmt("3.0.4"), "opennmt_all_reduce", ["distributed.py:55 distributed.py:56"], ranks=2),
    # The fix makes the collective synchronous, which leaves one stream.
    Run(opennmt("3.1.1"), "opennmt_all_reduce", ranks=2, is_fix=True, streams=1),
    *pair(
        deepspeed("0.14.2", missing.jit_script, missing.elastic_names),
        deepspeed("0.14.3", missing.jit_script, missing.elastic_names),
        "deepspeed_zero",
        ["stage_1_and_2.py:950"],
        ranks=2,
    ),
    *pair(
        deepspeed("0.17.4", missing.jit_script),
        deepspeed("0.17.5", missing.jit_script),
        "deepspeed_zero",
        ["stage_1_and_2.py:1014"],
        ranks=2,
    ),
    *pair(
        deepspeed("0.18.7", missing.jit_script),
        deepspeed("0.18.8", missing.jit_script),
        "deepspeed_zero --stage 3 --bf16 --side-stream",
        ["stage3.py:1377"],
        ranks=2,
    ),
    *pair(
        deepspeed("0.18.9"),
        deepspeed("0.19.0"),
        "deepspeed_zero --big-layers",
        ["stage_1_and_2.py:1093"],
        ranks=2,
    ),
    *pair(
        deepspeed("0.19.2"),
        deepspeed("0.19.3"),
        "deepspeed_zero --branch",
        [
            "stage_1_and_2.py:1120 stage_1_and_2.py:1302",
            "stage_1_and_2.py:1120 stage_1_and_2.py:1546",
        ],
        kept=["stage_1_and_2.py:1160 stage_1_and_2.py:1610"],
        ranks=2,
    ),
]

FAIRSCALE = Release("fairscale", "0.4.13", supplies=[missing.jit_script])
TORCHTNT = Release("torchtnt", "0.2.4", supplies=[missing.torchtnt_packages])
TORCHAO = Release("torchao", "0.18.0")

NEWEST = [
    Run(transformers("5.27.1"), "transformers_generate"),
    Run(
        transformers("5.27.1"),
        "transformers_generate --beams 2",
        ["cache_utils.py:81 cache_utils.py:100"],
    ),
    Run(
        transformers("5.27.1"),
        "transformers_generate --side-stream",
        ["cache_utils.py:81 cache_utils.py:75", "cache_utils.py:81 cache_utils.py:136"],
    ),
    Run(deepspeed("0.20.4"), "deepspeed_zero", ranks=2),
    Run(deepspeed("0.20.4"), "deepspeed_zero --stage 3", ranks=2),
    Run(
        deepspeed("0.20.4"),
        "deepspeed_zero --stage 3 --accumulate 2 --partition-all",
        ["stage3.py:3202"],
        ranks=2,
    ),
    Run(deepspeed("0.20.4"), "deepspeed_zero --branch", ["stage_1_and_2.py:1588"], ranks=2),
    Run(diffusers("0.43.0"), "diffusers_offload"),
    Run(diffusers("0.43.0"), "diffusers_offload --record-stream"),
    Run(diffusers("0.43.0"), "diffusers_offload --leaves"),
    Run(diffusers("0.43.0"), "diffusers_offload --disk --leaves"),
    Run(timm("1.0.32"), "timm_prefetch"),
    Run(torchrec("1.9.2"), "torchrec_stash"),
    Run(TORCHAO, "torchao_offload"),
    Run(TORCHAO, "torchao_offload --gradients"),
    Run(Release("trl", "1.20.0", [ACCELERATE], hides=["torchvision"]), "trl_offload"),
    Run(TORCHTNT, "torchtnt_prefetch", ["device.py:122"]),
    Run(Release("torchgpipe", "0.0.7"), "torchgpipe_pipeline"),
    Run(FAIRSCALE, "fairscale_parallel fsdp", ranks=2),
    Run(FAIRSCALE, "fairscale_parallel pipe"),
    Run(FAIRSCALE, "fairscale_parallel offload", [f"offload.py:{n}" for n in (122, 129, 133, 140)]),
    Run(Release("pytorch-lightning", "2.6.6"), "lightning_ddp", ["ddp.py:130"], ranks=2),
    Run(PYTORCH, "torch_parallel fsdp", ranks=2),
    Run(PYTORCH, "torch_parallel fsdp --offload", ranks=2),
    Run(PYTORCH, "torch_parallel fsdp2", ranks=2),
    Run(PYTORCH, "torch_parallel fsdp2 --offload", ranks=2),
    Run(PYTORCH, "torch_parallel data-parallel"),
]

RUNS = SHIPPED + NEWEST
