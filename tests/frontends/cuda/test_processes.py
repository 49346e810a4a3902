# SPDX-License-Identifier: MIT
"""What needs a process of its own: the switch, visible devices, checkpoints and ranks."""

import json
import subprocess
import sys

import pytest
import torch

CUDA = "vaccel", "cuda", "--", sys.executable
TORCHRUN = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"


def test_the_switch_reaches_children_and_leaves_forks_free(run):
    script = """
        import os, subprocess, sys, torch
        assert __name__ == "__main__" and len(sys.argv) == 1 and torch.cuda.is_available()
        if not (child := os.fork()):
            print(torch.ones(1, device="cuda").device, flush=True)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        subprocess.run([sys.executable, "-c", "import torch; print(torch.ones(1).cuda(1).device)"])
        torch.ones(1, device="cuda")
        if not os.fork():
            try:
                torch.ones(1, device="cuda")
            except RuntimeError as error:
                print("'spawn'" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    # From 3.12, Python warns of any fork in a process that has threads.
    done = run(script, sys.executable, "-Wignore::DeprecationWarning", "-m", "vaccelrt.as_cuda")
    assert (done.stdout.split(), done.stderr) == (["cuda:0", "cuda:1", "True"], "")


def test_a_script_for_the_first_release_of_as_cuda(run):
    script = """
        import io, sys, threading, torch
        assert __name__ == "__main__" and len(sys.argv) == 1
        assert torch.cuda.is_available() and torch.cuda.device_count() == 2
        device = torch.device("cuda:1")
        model, x = torch.nn.Linear(2, 2).cuda(1), torch.ones(2, 2).to("cuda:1")
        assert x.is_cuda and x.device == device == model.weight.device
        assert torch.cuda.memory_allocated("cuda:1") > 0

        stream, done = torch.cuda.Stream(device), torch.cuda.Event(enable_timing=True)
        assert isinstance(torch.cuda.current_stream(), torch.cuda.Stream)
        with torch.cuda.stream(stream), torch.autocast("cuda"):
            y = model(x)
            done.record()
        done.synchronize()
        assert y.dtype == torch.float16

        y.register_hook(lambda grad: grad * torch.ones(1, device="cuda:1").half())
        scaler, optimizer = torch.amp.GradScaler(init_scale=4), torch.optim.SGD(model.parameters())
        scaler.scale(y.float().sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert scaler.is_enabled() and model.bias.grad.tolist() == [2, 2]

        torch.rand(1, device="cuda", generator=torch.Generator("cuda"))
        file = io.BytesIO()
        torch.save(x, file)
        file.seek(0)
        with torch.cuda.device("cuda:1"):
            assert torch.cuda.current_device() == 1
        print(torch.load(file, map_location="cuda:0").device)
        threading.Thread(target=lambda: print(torch.zeros(1, device="cuda").device)).start()
    """
    assert run(script, sys.executable, "-m", "vaccelrt.as_cuda").stdout.split() == ["cuda:0"] * 2


def test_visible_devices(run):
    script = """
        import os, torch
        for value in "", "-1", "3", "1,1", "2,7,0", "0, 1", "GPU-1a":
            os.environ["CUDA_VISIBLE_DEVICES"] = value
            print(torch.cuda.device_count())
        try:
            torch.ones(1, device="cuda")
        except RuntimeError as error:
            assert "CUDA_VISIBLE_DEVICES" in str(error) and not torch.cuda.is_available()
        os.environ["CUDA_VISIBLE_DEVICES"] = "2,0"
        assert torch.ones(2, device="cuda:1").cuda(0).sum() == 2
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        print(*(torch.cuda.get_device_name(i)[-2] for i in range(torch.cuda.device_count())))
    """
    assert "".join(run(script, *CUDA, VACCEL_DEVICES="3").stdout.split()) == "0000120" + "20"


@pytest.mark.slow
@pytest.mark.skipif(not torch.version.cuda, reason="this build has no CUDA to call a driver")
def test_a_driver_on_the_machine_is_never_loaded(run, tmp_path):
    source = '__attribute__((constructor)) void f(void) { __builtin_puts("driver loaded"); }'
    for name in "libcuda.so.1", "libnvidia-ml.so.1":
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / name]
        subprocess.run(command, input=source, text=True, check=True)
    script = """
        import torch
        if torch.cuda.is_available():
            with torch.profiler.profile():
                torch.ones(2, 2, pin_memory=True).cuda().requires_grad_().inner(
                    torch.ones(2, 2, device="cuda")
                ).sum().backward()
            print("done")
    """
    for command in CUDA, (sys.executable, "-m", "vaccelrt.as_cuda"):
        assert run(script, *command, LD_LIBRARY_PATH=str(tmp_path)).stdout == "done\n"
    assert "driver loaded" in run(script, LD_LIBRARY_PATH=str(tmp_path)).stdout


def test_checkpoints_go_both_ways(run, tmp_path):
    state = {"x": torch.arange(3, device="cuda:1"), "random": torch.cuda.get_rng_state()}
    torch.save(state, tmp_path / "new.pt")
    torch.save(state, tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    without_vaccel = """
        import sys, torch
        for name in "new.pt", "legacy.pt":
            print(torch.load(name, "cpu", weights_only=name == "new.pt")["x"].tolist())
        assert "vaccelrt" not in sys.modules
    """
    assert run(without_vaccel, TORCH_DEVICE_BACKEND_AUTOLOAD="0").stdout == "[0, 1, 2]\n" * 2
    assert b"vaccel" not in (tmp_path / "new.pt").read_bytes()
    assert torch.load(tmp_path / "legacy.pt", weights_only=False)["x"].device == state["x"].device

    on_the_vaccel_device = """
        import torch
        torch.vaccel.set_rng_state(torch.load("new.pt", map_location="cpu")["random"])
        x = torch.rand(3, device="vaccel:1") * 0 + torch.rand(3, device="vaccel").vaccel(1)
        torch.save([x, torch.vaccel.get_rng_state(), torch.rand(3, device="vaccel")], "old.pt")
    """
    run(on_the_vaccel_device)
    x, random, following = torch.load(tmp_path / "old.pt")
    assert x.device == torch.device("cuda:1") and x.tolist() == torch.rand(3).tolist()
    torch.cuda.set_rng_state(random)
    assert torch.equal(torch.rand(3, device="cuda"), following)


def test_nvtx_ranges_are_in_the_trace(run, tmp_path):
    script = """
        import torch
        with torch.cuda.nvtx.range('say "{}"', "é"):
            torch.cuda.nvtx.mark("middle")
            torch.ones(1, device="cuda").item()
        torch.cuda.nvtx.range_end(torch.cuda.nvtx.range_start("apart"))
    """
    run(script, "vaccel", "trace", "--cuda", "-o", "trace.json", "--", sys.executable)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {'say "é"', "middle", "apart"} <= {event.get("name") for event in events}


@pytest.mark.parametrize("device", ["cuda", "vaccel"])
def test_compile_runs_eager_kernels_and_says_so_once(run, device):
    script = f"""
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.GELU()).to("{device}")
        for mode in None, "reduce-overhead":
            compiled = torch.compile(model, mode=mode, fullgraph=True)
            for rows in 2, 5:
                x = torch.randn(rows, 3, device="{device}", requires_grad=True)
                both = [torch.autograd.grad(each(x).sum(), x)[0] for each in (model, compiled)]
                assert torch.equal(*both)
    """
    done = run(script, *(CUDA if device == "cuda" else ()))
    assert done.stderr.count("torch.compile runs with eager kernels") == 1


def test_pytorchs_stream_sanitizer_hears_of_streams(run):
    script = """
        import torch, torch.cuda._sanitizer as sanitizer
        sanitizer.enable_cuda_sanitizer()
        x, side = torch.ones(4, device="cuda"), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            x += 1
        try:
            x += 1
        except sanitizer.CUDASanitizerErrors:
            print("race")
    """
    assert run(script, *CUDA).stdout == "race\n"


@pytest.mark.slow
def test_nccl_groups_with_ddp_and_sync_batch_norm(run):
    script = """
        import copy, torch, torch.distributed as dist
        from torch import nn
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        assert dist.is_nccl_available()
        torch.cuda.set_device(rank := int(__import__("os").environ["LOCAL_RANK"]))
        dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
        options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
        group = dist.new_group(backend="nccl", pg_options=options)
        assert dist.get_backend() == dist.get_backend(group) == "nccl"
        for each in group, dist.new_group(backend="cpu:gloo,cuda:nccl"), dist.new_group():
            dist.all_reduce(total := torch.ones(1, device="cuda"), group=each)
            assert total.item() == 2
        dist.all_gather_object(ranks := [None, None], rank)
        assert ranks == [0, 1]
        dist.barrier()

        torch.manual_seed(0)
        whole = nn.Sequential(nn.Conv1d(3, 4, 2), nn.BatchNorm1d(4), nn.Tanh())
        x = torch.randn(6, 3, 5)
        part = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)).cuda()
        sharded = fully_shard(copy.deepcopy(part), mesh=init_device_mesh("cuda", [2]))
        (whole(x).exp().sum() / 2).backward()
        mine = x.split([2, 4])[rank].cuda()
        parallel = nn.parallel.DistributedDataParallel(part, device_ids=[rank])
        for model in parallel, sharded:
            model(mine).exp().sum().backward()
        gradients = [p.grad for p in whole.parameters()]
        for got, expected in (
            ([p.grad for p in part.parameters()], gradients),
            ([p.grad.full_tensor() for p in sharded.parameters()], gradients),
            (list(part.buffers()), list(whole.buffers())),
        ):
            torch.testing.assert_close(got, expected, check_device=False, atol=1e-4, rtol=1e-4)
        print(torch.cuda.device_count(), end="")
        dist.destroy_process_group()
    """
    done = run(script, *CUDA, *TORCHRUN, "--nproc-per-node=2", VACCEL_DEVICES=None)
    assert done.stdout == "22"
