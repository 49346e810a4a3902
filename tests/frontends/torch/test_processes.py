# SPDX-License-Identifier: MIT
"""What needs a process of its own: start-up, fork, faults and torchrun."""

import os
import runpy
import sys

import pytest

TORCHRUN = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
TWO_RANKS = *TORCHRUN, "--nproc-per-node=2"
TRAIN_ON_CPU = """
import os, torch

def train():
    model = torch.nn.Linear(2, 2)
    model(torch.ones(2)).sum().backward()
    torch.optim.Adam(model.parameters()).step()

def in_child(work):
    if not (child := os.fork()):
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

torch.manual_seed(0)
train()
"""
USES = [
    "torch.ones(4, device='vaccel')",
    "torch.Stream(device='vaccel')",
    "torch.Event().record()",
    "torch.Generator('vaccel')",
    "torch.accelerator.current_stream()",
    "torch.accelerator.synchronize()",
    "torch.zeros(4, pin_memory=True)",
    "torch.tensor([4], pin_memory=True)",
    "torch.ones(4).new_empty(4, pin_memory=True)",
    "torch.ones(4).pin_memory()",
]
FIRST_USES = f"""
for use in {USES}:
    try:
        eval(use)
    except RuntimeError as error:
        print(error)
"""


def test_cpu_work_comes_first_and_forks_freely(python):
    then = """
in_child(train)
assert not torch.vaccel.is_initialized()
x = torch.ones(4, device="vaccel:1", requires_grad=True)
(x * 3).sum().backward()
print(x.grad)
"""
    assert python(TRAIN_ON_CPU + then) == "tensor([3., 3., 3., 3.], device='vaccel:1')\n"


def test_fork_after_use(python):
    then = """
def touch():
    train()
    try:
        x + 1
    except RuntimeError as error:
        print(error, flush=True)

x = torch.ones(4, device="vaccel")
with torch.vaccel.current_stream().hold():
    x += 1
    in_child(touch)
loader = torch.utils.data.DataLoader(range(40), batch_size=4, num_workers=2, pin_memory=True)
batches = list(loader)
assert all(batch.is_pinned() for batch in batches)
assert torch.cat(batches).tolist() == list(range(40))
assert x.tolist() == [2] * 4
"""
    script = TRAIN_ON_CPU.replace("\ntrain()\n", "\n") + then
    assert "'spawn' start method" in python(script)


def test_the_wrong_torch_is_named_at_each_first_use(python):
    pin = "import vaccelrt.torch._build as build; build.OLDEST_TORCH = 9, 9\n"
    output = python(pin + TRAIN_ON_CPU + "assert not torch.vaccel.is_available()" + FIRST_USES)
    assert output.count("vaccel needs torch 9.9 or later, but this is torch 2.") == len(USES), (
        output
    )


def test_a_newer_torch_is_tried_with_one_warning(python):
    script = """
        import warnings, vaccelrt.torch._build as build
        build.NEWEST_TORCH = 2, 0
        import torch
        with warnings.catch_warnings(record=True) as caught:
            print(int(torch.ones(2, device="vaccel").sum()), torch.Stream("vaccel").query())
        print(*(warning.message for warning in caught))
    """
    output = python(script)
    assert output.startswith("2 True") and output.count("tested with torch up to 2.0,") == 1


@pytest.mark.slow
def test_whatever_comes_first_builds_the_back_end(python, tmp_path):
    """Each use has a process of its own. The compiler hands over what is compiled already."""
    from vaccelrt.torch._build import back_end

    compiler = tmp_path / "c++"
    compiler.write_text(
        f'#!/bin/sh\nfor output; do :; done\nln -s "{back_end().build()}" "$output"\n'
    )
    compiler.chmod(0o755)
    then = f"""
import shutil

def first(use):
    assert not torch.vaccel.is_initialized()
    result = eval(use)
    assert "pin_memory" not in use or result.is_pinned()
    shutil.rmtree({str(tmp_path / "vaccel")!r})

for use in {USES}:
    in_child(lambda: first(use))
"""
    python(TRAIN_ON_CPU + then, XDG_CACHE_HOME=str(tmp_path), CXX=str(compiler))


def test_waiting_for_first_use_changes_nothing_else(python, tmp_path):
    then = """
import pytest

assert torch.empty is torch._C._VariableFunctions.empty
assert type(torch.Generator()) is torch.Generator
assert torch.Stream("cpu").device == torch.Event("cpu").device == torch.device("cpu")
with torch.device("meta"):
    assert torch.zeros(2, 3, dtype=torch.int8).is_meta
with pytest.raises(RuntimeError, match="negative dimension"):
    torch.ones(2).new_zeros(-1)
with pytest.raises(TypeError, match="colour"):
    torch.ones(2, colour="red")
assert not torch.vaccel.is_initialized()
"""
    python(TRAIN_ON_CPU + then, XDG_CACHE_HOME=str(tmp_path))


def test_every_function_that_can_pin_is_watched():
    import torch

    from vaccelrt.torch._first_use import _FACTORIES, _METHODS

    pinning = {
        schema.name.removeprefix("aten::")
        for schema in torch._C._jit_get_all_schemas()
        if any(argument.name == "pin_memory" for argument in schema.arguments)
    }
    public = {name for name in pinning & {*dir(torch), *dir(torch.Tensor)} if name[0] != "_"}
    assert public - {*_FACTORIES.split(), *_METHODS.split()} == {"empty_quantized", "to"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "environment, cause",
    [
        ({"VACCEL_BACKEND": "kernel"}, "/dev/vaccel"),
        ({"VACCEL_BACKEND": "kernel", "XDG_CACHE_HOME": None}, "/dev/vaccel"),
        ({"XDG_CACHE_HOME": None, "CXX": "absent++"}, "'absent++' is not installed"),
        ({"XDG_CACHE_HOME": None, "CXX": "g++ --bad-option"}, "unrecognized command-line option"),
    ],
)
def test_an_unusable_device_is_explained_at_each_first_use(python, tmp_path, environment, cause):
    environment = {name: value or str(tmp_path) for name, value in environment.items()}
    assert python(TRAIN_ON_CPU + FIRST_USES, **environment).count(cause) == len(USES)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_first_use_compiles_the_back_end(python, tmp_path):
    then = """
assert not os.path.exists(os.environ["XDG_CACHE_HOME"] + "/vaccel")
with torch.Stream("vaccel:1"):
    x = torch.ones(2).pin_memory().to("vaccel:1").requires_grad_()
    x.sum().backward()
    print(x.grad.tolist())
"""
    assert python(TRAIN_ON_CPU + then, XDG_CACHE_HOME=str(tmp_path)) == "[1.0, 1.0]\n"


@pytest.mark.slow
def test_a_bad_index_fails_its_stream_at_the_next_wait(python):
    output = python("""
        import torch
        x, index = torch.ones(4, device="vaccel"), torch.tensor([4], device="vaccel")
        with torch.vaccel.Stream() as stream:
            x[index]
        try:
            stream.synchronize()
        except torch.AcceleratorError as error:
            print(error)
        assert x.sum() == 4
    """)
    assert "index" in output


@pytest.mark.slow
def test_ddp_reaches_the_loss_of_one_process(python, root):
    path = root / "Documentation/examples/torch_ddp.py"
    example = runpy.run_path(path)
    expected = example["train"](*example["problem"]()).item()
    assert float(python(path.read_text(), TWO_RANKS)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_collectives(python):
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group()
        rank = dist.get_rank()
        torch.vaccel.set_device(rank)
        mine = torch.full([2], rank + 1.0, device="vaccel")

        parts, whole = [torch.empty_like(mine) for _ in range(2)], mine.new_empty(4)
        dist.all_gather(parts, mine)
        dist.all_gather_into_tensor(whole, mine)
        assert torch.cat(parts).tolist() == whole.tolist() == [1, 1, 2, 2]
        theirs = torch.empty_like(mine)
        for work in dist.isend(mine, 1 - rank), dist.irecv(theirs, 1 - rank):
            work.wait()
        assert theirs.tolist() == [2 - rank] * 2
        dist.broadcast(mine, 1)
        assert mine.tolist() == [2, 2]
        dist.barrier()
        dist.barrier(device_ids=[rank])
        on_cpu = torch.ones(1)
        dist.all_reduce(on_cpu)
        print(int(on_cpu), end="")
        dist.destroy_process_group()
    """
    assert python(script, TWO_RANKS) == "22"


def test_the_checker_is_silent_on_correct_programs(vaccel, root):
    script = f"""
import runpy, torch
with torch.vaccel.current_stream().hold():
    sent = [torch.full([999], i).to("vaccel", non_blocking=True) for i in range(50)]
assert [int(tensor[-1]) for tensor in sent] == list(range(50))
runpy.run_path({str(root / "Documentation/examples/torch_prefetch.py")!r}, run_name="__main__")
"""
    done = vaccel("check", "--", sys.executable, "-c", script)
    assert done.returncode == 0, done.stderr
    assert "final loss" in done.stdout


@pytest.mark.slow
@pytest.mark.timeout(2400)
def test_through_the_driver_without_permission_and_with_it(vaccel):
    script = """
import os
assert os.getuid()
os.chmod("/dev/vaccel0", 0)
import torch

if not (child := os.fork()):
    weight = torch.ones(2, requires_grad=True)
    weight.square().sum().backward()
    assert weight.grad.tolist() == [2, 2] and not torch.vaccel.is_available()
    try:
        torch.ones(4, device="vaccel")
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0

os.chmod("/dev/vaccel0", 0o600)
def sum_in_a_graph(rank):
    store = torch.distributed.FileStore("/tmp/store", 2)
    torch.distributed.init_process_group("vaccel", store=store, rank=rank, world_size=2)
    total = torch.full([4], rank + 1.0, device="vaccel")
    with torch.vaccel.graph(graph := torch.vaccel.Graph()):
        torch.distributed.all_reduce(total, async_op=True).wait()
        total += 1
    for expected in 4, 9:
        graph.replay()
        assert total.tolist() == [expected] * 4

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.multiprocessing.start_processes(sum_in_a_graph, nprocs=2, start_method="fork")

x = torch.arange(6.0).view(2, 3).pin_memory()
with torch.vaccel.Stream():
    y = x.to("vaccel", non_blocking=True).requires_grad_()
    (y @ y.t()).lgamma().sum().backward()
    expected = torch.autograd.grad((x.requires_grad_() @ x.t()).lgamma().sum(), x)[0]
    torch.testing.assert_close(y.grad.cpu(), expected)
print(torch.vaccel.get_device_name())
"""
    insisting = os.environ | {"VACCEL_BACKEND": "kernel"}
    done = vaccel("vm", "--user", "--", sys.executable, "-c", script, env=insisting)
    assert done.returncode == 0, done.stderr
    refusal, name = done.stdout.splitlines()
    assert "cannot open /dev/vaccel0: Permission denied; join the group" in refusal
    assert "/dev/vaccel0" in name
