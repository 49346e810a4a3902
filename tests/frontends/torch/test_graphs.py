# SPDX-License-Identifier: MIT
"""Graphs under the names of torch.vaccel and torch.accelerator. Most cases are in ../cuda."""

import copy
import runpy

import pytest
import torch
from torch import nn


def test_a_replay_draws_the_cpus_numbers():
    x, graph = torch.ones(40, device="vaccel"), torch.vaccel.Graph()
    with torch.vaccel.graph(graph):
        assert torch.vaccel.is_current_stream_capturing()
        y = x * torch.randn(40, device="vaccel")
    for scale in 2, 3:
        x.fill_(scale)
        graph.replay()
        assert torch.equal(y.cpu(), scale * torch.randn(40))
    assert torch.equal(torch.vaccel.get_rng_state(), torch.get_rng_state())


def test_a_stored_state_gives_a_replay_its_numbers():
    """Checkpoints hold a whole Mersenne Twister, which may have a spare normal deviate."""
    cpu, graph = torch.Generator().manual_seed(7), torch.vaccel.Graph()
    torch.randn(3, generator=cpu)
    with torch.vaccel.graph(graph):
        y = torch.randn(3, device="vaccel")
    torch.vaccel.set_rng_state(cpu.get_state())
    for _ in range(2):
        graph.replay()
        assert torch.equal(y.cpu(), torch.randn(3, generator=cpu))


def test_a_number_is_put_under_a_mask_with_no_wait():
    x, graph = torch.arange(4.0, device="vaccel"), torch.vaccel.Graph()
    with torch.vaccel.graph(graph):
        x[x > 1] = 7
    graph.replay()
    assert x.tolist() == [0, 1, 7, 7]


def test_a_refusal_leaves_the_capture_stream():
    x = torch.ones(4, device="vaccel")
    graph = torch.vaccel.CUDAGraph()
    with pytest.raises(RuntimeError, match=r"test_graphs\.py"), torch.vaccel.graph(graph):
        x.sum().item()
    assert torch.vaccel.current_stream() == torch.vaccel.default_stream()
    assert x.sum().item() == 4


def test_the_accelerator_interface(tmp_path):
    x, stream = torch.zeros(4, device="vaccel"), torch.Stream()
    first = torch.accelerator.Graph()
    first.enable_debug_mode()
    with stream, first:
        assert stream.is_capturing()
        y = x.add_(1) * 2
    second = torch.accelerator.Graph(pool=first.pool())
    with stream, second:
        z = y + 1
    for graph in first, first, second:
        graph.replay()
    assert z.tolist() == [5] * 4 and first.pool() == second.pool()
    first.debug_dump(str(tmp_path / "graph.dot"))
    assert "digraph" in (tmp_path / "graph.dot").read_text()
    first.reset()
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        first.replay()


@pytest.mark.filterwarnings("ignore:The AccumulateGrad node")
def test_graphed_callables_train_as_the_modules_do():
    eager = nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.Dropout()) for _ in range(2)))
    graphed = copy.deepcopy(eager.to("vaccel"))
    samples = [(torch.ones(4, 8, device="vaccel", requires_grad=bool(i)),) for i in range(2)]
    torch.vaccel.make_graphed_callables(tuple(graphed), tuple(samples))
    for model in eager, graphed:
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            torch.vaccel.operator_counts(reset=True)
            model(torch.randn(4, 8, device="vaccel")).square().mean().backward()
            optimizer.step()
    assert "aten::addmm" not in torch.vaccel.operator_counts().device
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict(), rtol=0, atol=0)


def test_a_pool_keeps_its_memory_from_other_allocations():
    pool = torch.vaccel.MemPool()
    with torch.vaccel.use_mem_pool(pool):
        address = torch.empty(64, device="vaccel").data_ptr()
    assert torch.empty(64, device="vaccel").data_ptr() != address
    assert [segment["address"] for segment in pool.snapshot()] == [address]


def test_a_process_may_exit_with_host_nodes_queued(python):
    source = """
        import torch
        graph = torch.vaccel.Graph()
        with torch.vaccel.graph(graph):
            torch.randn(100_000, device="vaccel")
        for _ in range(100):
            graph.replay()
        print("launched")
    """
    assert python(source) == "launched\n"


@pytest.mark.filterwarnings("ignore:This instance was constructed with capturable")
def test_the_manuals_example_learns(root):
    example = runpy.run_path(root / "Documentation/examples/torch_graph.py")
    assert example["loss"] < example["first_loss"] / 5
