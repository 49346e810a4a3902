# SPDX-License-Identifier: MIT
"""Two ranks under Paddle's own launcher, and under the checker."""

import socket
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def launch(vaccel, tmp_path, monkeypatch):
    """launch(program, ...) returns the finished command, and the log of each rank."""
    monkeypatch.delenv("VACCEL_DEVICES")

    def run(*program):
        with socket.create_server(("127.0.0.1", 0)) as free:
            master = f"127.0.0.1:{free.getsockname()[1]}"
        options = "--devices=0,1", "--host=127.0.0.1", f"--master={master}", f"--log_dir={tmp_path}"
        launcher = sys.executable, "-m", "paddle.distributed.launch"
        done = vaccel("check", "--", *launcher, *options, *program)
        return done, [(tmp_path / f"workerlog.{rank}").read_text() for rank in range(2)]

    return run


@pytest.mark.parametrize(
    "program",
    [
        pytest.param([HERE / "ranks.py"], id="data_parallel"),
        pytest.param([HERE / "fleet_ranks.py", "pipeline"], id="pipeline", marks=pytest.mark.slow),
        pytest.param([HERE / "fleet_ranks.py", "shards"], id="shards", marks=pytest.mark.slow),
    ],
)
def test_two_ranks_reach_the_loss_of_one(launch, program):
    done, logs = launch(*program)
    assert done.returncode == 0, logs
    assert all(f"rank {rank} is done" in log for rank, log in enumerate(logs))
    assert "saw 2 processes" in done.stderr
    assert "0 errors, 0 warnings" in done.stderr


@pytest.mark.slow
def test_the_checker_names_the_lines_of_two_mistakes(launch, tmp_path):
    program = tmp_path / "mistakes.py"
    program.write_text("""import paddle, paddle.distributed as dist
dist.init_parallel_env()
x = paddle.ones([4])
task = dist.all_reduce(x, sync_op=False)
early = x * 2
task.wait()
dist.all_reduce(paddle.ones([2 + dist.get_rank()]))
paddle.device.synchronize()
""")
    done, logs = launch(program)
    report = done.stderr + "".join(logs)
    assert done.returncode
    assert "paddle::xccl_all_reduce" in report
    assert "mistakes.py:5" in report
    assert "collective-mismatch" in report
    assert "mistakes.py:7" in report


@pytest.mark.slow
def test_spawn_gives_each_rank_a_device(script, tmp_path):
    program = tmp_path / "spawn.py"
    program.write_text("""import paddle, paddle.distributed as dist
def train():
    dist.init_parallel_env()
    model = paddle.DataParallel(paddle.nn.Linear(1, 1))
    model(paddle.full([1], 1.0 + dist.get_rank())).backward()
    return paddle.get_device(), model.parameters()[0].grad.item()
if __name__ == "__main__":
    paddle.set_device("vaccel")
    print([queue.get() for queue in dist.spawn(train, nprocs=2).return_queues])
""")
    done = script(program)
    assert done.stdout.endswith("[('vaccel:0', 1.5), ('vaccel:1', 1.5)]\n"), done.stderr
