# SPDX-License-Identifier: MIT
"""The names of torch.vaccel and c10::vaccel that no other test calls."""

import ctypes
from pathlib import Path

import pytest


def test_every_cpp_function(root, build):
    import torch
    from torch.utils.cpp_extension import load

    from vaccelrt.torch import extension_options

    directory = build / "tests/frontends/torch/public"
    directory.mkdir(parents=True, exist_ok=True)
    options = extension_options()
    options.setdefault("extra_cflags", []).append("-finstrument-functions")
    # Or the C library's empty hook would be called instead of that of record_calls.cpp.
    options["extra_ldflags"].append("-Wl,-Bsymbolic-functions")
    sources = [str(Path(__file__).with_name("public.cpp")), str(root / "tests/record_calls.cpp")]
    torch.vaccel.init()
    path = load(
        "public", sources, build_directory=str(directory), is_python_module=False, **options
    )
    function = ctypes.CDLL(path).call_everything
    function.restype = ctypes.c_char_p
    assert function() is None


def test_devices():
    import torch

    torch.vaccel.set_device("vaccel:1")
    assert torch.ones(1, device="vaccel").device.index == 1
    assert torch.vaccel.get_device_properties(1).name in torch.vaccel.get_device_name()
    assert torch.vaccel.can_device_access_peer(0, 1)
    assert not torch.vaccel.can_device_access_peer(1, 1)
    assert "device=vaccel:1" in repr(torch.vaccel.current_stream())
    assert torch.vaccel.is_current_stream_capturing() is False


def test_every_type_that_autocast_is_said_to_have():
    import torch

    types = torch.vaccel.get_amp_supported_dtype()
    assert torch.vaccel.is_bf16_supported() == (torch.bfloat16 in types)
    x = torch.ones(2, 2, device="vaccel")
    for dtype in types:
        with torch.autocast("vaccel", dtype):
            assert (x @ x).dtype == dtype


def test_the_fallback_is_refused_inside_a_block():
    import torch

    x = torch.eye(2, device="vaccel")
    with torch.vaccel.allow_fallback(False), pytest.raises(NotImplementedError):
        torch.linalg.det(x)
    assert torch.linalg.det(x).item() == 1


def test_accumulated_memory_statistics():
    import torch

    torch.vaccel.reset_accumulated_memory_stats()
    for _ in range(3):
        torch.empty(1 << 20, dtype=torch.uint8, device="vaccel")
    stats = torch.vaccel.memory_stats()
    assert stats["allocated_bytes.all.allocated"] == 3 << 20
    assert torch.vaccel.max_memory_reserved() == stats["reserved_bytes.all.peak"] >= 1 << 20


def test_seeds_and_states_of_one_device_and_of_all():
    import torch

    def seeds():
        return [torch.vaccel.default_generator(index).initial_seed() for index in range(2)]

    def draw():
        return [torch.rand(4, device=f"vaccel:{index}").tolist() for index in range(2)]

    torch.vaccel.manual_seed(5)
    assert (torch.vaccel.initial_seed(), seeds()) == (5, [5, 0])
    torch.vaccel.seed()
    assert seeds()[0] != 5
    assert seeds()[1] == 0
    torch.vaccel.seed_all()
    assert seeds()[0] == seeds()[1] != 0
    states, first, second = torch.vaccel.get_rng_state_all(), draw(), draw()
    torch.vaccel.set_rng_state_all(states)
    assert draw() == first != second


def test_a_graph_from_capture_to_reset(tmp_path):
    import torch

    x, graph = torch.ones(2, device="vaccel"), torch.vaccel.Graph(keep_graph=True)
    pool = torch.vaccel.graph_pool_handle()
    graph.enable_debug_mode()
    graph.register_generator_state(torch.Generator("vaccel"))
    with torch.vaccel.graph(graph, pool):
        assert graph.get_currently_capturing_graph() is graph
        y = x + x
    graph.capture_end_post()
    graph.instantiate()
    assert graph.raw_cuda_graph() == graph.raw_cuda_graph_exec()
    assert graph.pools() == [graph.pool()] == [pool]
    graph.debug_dump(tmp_path / "graph.dot")
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")
    x.fill_(4)
    graph.replay()
    assert y.tolist() == [8, 8]
    with pytest.raises(TypeError, match="cannot be copied"):
        graph.__reduce__()
    graph.reset()
    with pytest.raises(RuntimeError):
        graph.replay()


def test_a_pool_has_what_is_allocated_under_it():
    import torch

    pool = torch.vaccel.MemPool()
    with torch.vaccel.use_mem_pool(pool):
        assert pool.use_count() == 2
        x = torch.ones(2, device="vaccel")
    (segment,) = pool.snapshot()
    assert segment["segment_pool_id"] == pool.id
    assert 0 <= x.data_ptr() - segment["address"] < segment["total_size"]


def test_the_sync_debug_mode_is_kept():
    import torch

    torch.vaccel.set_sync_debug_mode("warn")
    mode = torch.vaccel.get_sync_debug_mode()
    torch.vaccel.set_sync_debug_mode(0)
    assert (mode, torch.vaccel.get_sync_debug_mode()) == (1, 0)
