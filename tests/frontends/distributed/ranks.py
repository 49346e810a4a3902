# SPDX-License-Identifier: MIT
"""Runs the functions of files in cases/ on several ranks, which are forks of one imported torch.

Each public function is a case, and is given its rank. A file's cases share one set of ranks and
one process group, unless it sets ALONE: then each has new ranks, and makes its own group. The
result is a JSON file that gives each case's name the list of what went wrong.
"""

import argparse
import ctypes
import faulthandler
import gc
import importlib
import inspect
import json
import multiprocessing
import os
import subprocess
import tempfile
import traceback
from pathlib import Path

import torch
import torch.distributed as dist

CLONE_NEWNET = 0x40000000
fork = multiprocessing.get_context("fork")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("result", type=Path)
parser.add_argument("files", nargs="+")
parser.add_argument("--size", type=int, default=2)
parser.add_argument("--backend")
parser.add_argument("--namespaces", action="store_true", help="give rank 1 a network of its own")
options = parser.parse_args()


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def join_network(rank, store):
    """The two ranks can then reach each other only through a virtual cable."""
    link = os.environ["GLOO_SOCKET_IFNAME"] = f"cable{rank}"
    if rank == 1:
        assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
        ip(f"link add name {link} type veth peer name cable0 netns {os.getppid()}")
        store.set("cable", "made")
    store.wait(["cable"])
    ip(f"address add 192.0.2.{rank + 1}/24 dev {link}", f"link set {link} up", "link set lo up")
    store.set(link, "up")
    store.wait(["cable0", "cable1"])


def run_rank(rank, cases, is_alone, scratch):
    faulthandler.enable()
    faulthandler.dump_traceback_later(240, exit=True)
    os.environ.update(LOCAL_RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
    store = dist.FileStore(f"{scratch}/store", -1)
    if options.namespaces:
        join_network(rank, store)
    torch.accelerator.set_device_index(rank)

    def join(backend=options.backend, **arguments):
        dist.init_process_group(
            backend, store=store, rank=rank, world_size=options.size, **arguments
        )

    if not is_alone:
        join()
    for name, case in cases:
        outcome = Path(scratch, f"{name}.{rank}")
        try:
            if is_alone:
                outcome.write_text("")  # It may end the process on purpose.
                case(rank, join)
            else:
                case(rank)
                torch.accelerator.synchronize()
        except BaseException:
            outcome.write_text(traceback.format_exc())
            return
        finally:
            # A forked process runs no destructors, so the checker would not look again.
            ctypes.CDLL("libvaccelrt.so.0").vaccel_check_flush(ctypes.byref(ctypes.c_uint()))
        outcome.write_text("")
    if not is_alone:
        dist.destroy_process_group()


def run(cases, is_alone):
    with tempfile.TemporaryDirectory() as scratch:
        ranks = [
            fork.Process(target=run_rank, args=(rank, cases, is_alone, scratch))
            for rank in range(options.size)
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
        for name, _ in cases:
            files = (Path(scratch, f"{name}.{rank}") for rank in range(options.size))
            errors = [file.read_text() if file.exists() else "not reached" for file in files]
            errors += [f"status {rank.exitcode}" for rank in ranks if rank.exitcode]
            yield name, list(filter(None, errors))


def main():
    results = {}
    for file in options.files:
        module = importlib.import_module(f"cases.{file}")
        gc.freeze()
        cases = [
            (f"{file}.{name}", function)
            for name, function in vars(module).items()
            if inspect.isfunction(function) and function.__module__ == module.__name__
            if not name.startswith("_")
        ]
        is_alone = getattr(module, "ALONE", False)
        for batch in [[case] for case in cases] if is_alone else [cases]:
            results.update(run(batch, is_alone))
    options.result.write_text(json.dumps(results))


main()
