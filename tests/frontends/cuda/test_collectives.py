# SPDX-License-Identifier: MIT
"""Programs that rely on what NCCL does and Gloo does not."""

import sys

TORCHRUN = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"


def test_order_and_shapes(run):
    script = """
        import os, torch, torch.distributed as dist

        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl")
        # A wait covers the earlier collectives.
        tensors = [torch.ones(4, device="cuda") for _ in range(3)]
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
        with torch.cuda.stream(torch.cuda.Stream()):
            works[-1].wait()
            assert torch.cat(tensors).tolist() == [2] * 12

        # Each stream that waits comes after the result.
        work = dist.all_reduce(tensors[0], async_op=True)
        with torch.cuda.stream(torch.cuda.Stream()):
            work.wait()
        work.wait()
        assert tensors[0].tolist() == [4] * 4

        # Only the number of elements counts.
        part = torch.empty(3, device="cuda")
        dist.reduce_scatter_tensor(part, torch.arange(6.0, device="cuda").view(2, 3))
        dist.all_gather_into_tensor(stacked := torch.empty(2, 3, device="cuda"), part)
        assert stacked.tolist() == [[0, 2, 4], [6, 8, 10]]
        dist.destroy_process_group()
    """
    check = "vaccel", "check", "--cuda", "--", sys.executable
    done = run(script, *check, *TORCHRUN, "--nproc-per-node=2")
    assert "saw 2 processes" in done.stderr and "0 errors, 0 warnings" in done.stderr
