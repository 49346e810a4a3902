# SPDX-License-Identifier: MIT
"""Every public name of torch.cuda works, or refuses with a message that names vaccel."""

import ctypes
import inspect
import pickle

import pytest
import torch

# Arguments for what needs some, by name or by parameter.
ARGUMENTS = {
    "CudaError": lambda: [1],
    "ExternalStream": lambda: [0],
    "caching_allocator_delete": lambda: [torch.cuda.caching_allocator_alloc(8)],
    "check_error": lambda: [0],
    "device_of": lambda: [torch.ones(1, device="cuda")],
    "execute_on_streams": lambda: [[torch.cuda.Stream()], abs, [1]],
    "get_stream_from_external": lambda: [0],
    "set_per_process_memory_fraction": lambda: [1.0],
    "set_rng_state": lambda: [torch.cuda.get_rng_state()],
    "set_rng_state_all": lambda: [torch.cuda.get_rng_state_all()],
    **dict.fromkeys(["set_stream", "stream", "StreamContext"], lambda: [torch.cuda.Stream()]),
    **dict.fromkeys(["all_reduce", "reduce", "broadcast"], lambda: [[torch.ones(1).cuda()]]),
    **dict.fromkeys(["all_gather", "reduce_scatter"], lambda: [[], []]),
    **dict.fromkeys(["range_push", "range_start", "mark", "range"], lambda: ["name"]),
    "graph": lambda: [torch.cuda.CUDAGraph()],
    "make_graphed_callables": lambda: [torch.neg, (torch.ones(1).cuda(),)],
    "use_mem_pool": lambda: [torch.cuda.MemPool()],
}
REFUSED = """
    CUDAPluggableAllocator GreenContext HostMemPool LocalizedAllocator
    caching_allocator_disabled change_current_allocator current_blas_handle current_solver_handle
    export_graph_data list_gpu_processes
    memory_usage power_draw temperature utilization
    all_gather all_reduce broadcast reduce reduce_scatter
"""


def call(name, function):
    if name in ARGUMENTS:
        arguments = ARGUMENTS[name]()
    elif inspect.isfunction(function) or name == "device":
        parameters = inspect.signature(function).parameters.values()
        required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
        arguments = [True if name == "caching_allocator_enable" else 0] * len(required)
    else:
        arguments = []
    result = function(*arguments)
    if hasattr(result, "__enter__"):
        with result:
            pass


@pytest.mark.filterwarnings("ignore")
def test_every_public_name_works_or_refuses():
    cuda, refused, called = torch.cuda, set(), 0
    for module in cuda, cuda.memory, cuda.random, cuda.nvtx, cuda.profiler, cuda.nccl:
        for name in module.__all__:
            function = getattr(module, name)
            if callable(function):
                called += 1
                try:
                    call(name, function)
                except NotImplementedError as error:
                    assert "vaccel" in str(error)
                    refused.add(name)
    while torch.cuda.nvtx.range_pop() >= 0:
        pass
    assert called > 140
    assert refused == {
        name for name in REFUSED.split() if hasattr(cuda, name) or hasattr(cuda.nccl, name)
    }


def test_the_modules_for_cuda_code_refuse():
    x = torch.ones(1, device="cuda")
    for use in (
        lambda: torch.cuda.tunable.enable(),
        lambda: torch.cuda.gds.gds_register_buffer(x.untyped_storage()),
        lambda: torch.cuda.jiterator._create_jit_fn("template <typename T> T f(T x) {return x;}")(
            x
        ),
        lambda: torch.cuda.Event(interprocess=True).ipc_handle(),
        lambda: torch.multiprocessing.reductions.reduce_tensor(x),
        lambda: x.to_sparse(),
    ):
        with pytest.raises(NotImplementedError, match="vaccel"):
            use()


def test_the_old_tensor_types():
    x = torch.cuda.LongTensor([1, 2], device="cuda:1")
    assert (x.tolist(), x.dtype, str(x.device)) == ([1, 2], torch.cuda.LongTensor.dtype, "cuda:1")
    assert isinstance(x, torch.cuda.LongTensor) and not isinstance(x.cpu(), torch.cuda.LongTensor)
    assert torch.cuda.LongTensor(x).data_ptr() == x.data_ptr()
    assert torch.cuda.FloatTensor(2, 3).shape == (2, 3)
    assert x.cpu().type(torch.cuda.HalfTensor).type() == "torch.cuda.HalfTensor"


def test_tensors_really_are_cuda_tensors():
    x = torch.ones(2, device="cuda:1")
    assert (x.device.type, str(x.device), x.type()) == ("cuda", "cuda:1", "torch.cuda.FloatTensor")
    assert torch._C._dispatch_keys(x).has(torch._C.DispatchKey.CUDA)
    assert not torch._C._len_torch_function_stack()
    assert torch.accelerator.current_accelerator().type == "cuda"
    assert torch.cuda.get_device_capability() == (torch.cuda.get_device_properties(0).major, 0)
    assert not torch.backends.cudnn.is_available()

    unit = torch.jit.CompilationUnit(
        "def f(x): return x.device.type, (x * 2 + 1).relu().to('cuda')\n"
    )
    for _ in range(4):  # TorchScript would fuse kernels once it has seen a few calls.
        kind, y = unit.f(x)
    assert (kind, y.tolist(), y.device.index) == ("cuda", [3, 3], 0)


def test_vaccel_is_a_second_name():
    x = torch.ones(2, device="vaccel:1")
    assert x.device == torch.device("vaccel", 1) == torch.device("cuda:1")
    assert x.is_vaccel and x.cpu().vaccel().is_cuda and torch.nn.Linear(1, 1).vaccel(1).bias.is_cuda
    assert torch.vaccel.memory_allocated("vaccel:1") == torch.cuda.memory_allocated(1) > 0
    with torch.vaccel.stream(side := torch.vaccel.Stream()), torch.autocast("vaccel"):
        assert torch.cuda.current_stream() == side
        assert isinstance(torch.vaccel.current_stream(), torch.cuda.Stream)
        assert (x[None] @ x[:, None]).dtype == torch.float16
    assert "aten::mm" in torch.vaccel.operator_counts().device
    torch.cuda.synchronize(1)


def test_streams_and_events():
    side, (start, end) = torch.cuda.Stream(), (torch.cuda.Event(True) for _ in range(2))
    assert torch.cuda.default_stream().cuda_stream == 0 != side.cuda_stream
    assert torch.cuda.ExternalStream(side.cuda_stream) == side
    assert len({side, torch.cuda.get_stream_from_external(side.cuda_stream)}) == 1
    assert start.device is None and start.query()
    with side.hold():
        start.record(side)
        torch.accelerator.current_stream().wait_stream(side)
        assert not start.query() and not torch.cuda.current_stream().query()
    torch.cuda._sleep(50_000_000)
    end.record()
    end.synchronize()
    assert start.elapsed_time(end) >= 50 and end.device == side.device
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(side.record_event())
    elsewhere = torch.cuda.Stream(1 - side.device_index).record_event(torch.cuda.Event(True))
    elsewhere.synchronize()
    with pytest.raises(RuntimeError, match="two devices"):
        start.elapsed_time(elsewhere)


def test_a_dispatch_mode_sees_only_the_programs_operators():
    seen = []

    class Spy(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op.name())
            return op(*args, **kwargs or {})

    with Spy():
        assert torch.cuda.Stream().cuda_stream and torch.cuda.mem_get_info()
        torch.ones(1, device="cuda")
    assert seen == ["aten::ones"]


def test_sleep_does_not_hold_the_host():
    with torch.cuda.current_stream().hold():
        torch.cuda._sleep(1000)
        x = torch.ones(1, device="cuda")
    assert x.item() == 1


def test_an_external_stream_from_cudart():
    cudart, handle = torch.cuda.cudart(), ctypes.c_uint64()
    torch.cuda.check_error(cudart.cudaStreamCreate(ctypes.addressof(handle)))
    with torch.cuda.stream(torch.cuda.ExternalStream(handle.value)):
        assert torch.cuda.current_stream().cuda_stream == handle.value
        assert torch.ones(3, device="cuda").sum().item() == 3
    assert cudart.cudaStreamDestroy(handle.value) == cudart.cudaError.success
    with pytest.raises(torch.cuda.CudaError, match="vaccel"):
        torch.cuda.check_error(cudart.cudaStreamDestroy(handle.value))


def test_registered_memory_is_pinned_and_copies_asynchronously():
    cudart, host = torch.cuda.cudart(), torch.zeros(5000)
    assert not cudart.cudaHostRegister(host.data_ptr(), host.nbytes, 0) and host.is_pinned()
    assert int(cudart.cudaHostRegister(host.data_ptr(), host.nbytes, 0)) == 712
    with torch.cuda.current_stream().hold():
        host.copy_(torch.ones(5000, device="cuda"), non_blocking=True)
    assert not cudart.cudaHostUnregister(host.data_ptr()) and not host.is_pinned()
    assert host.sum() == 5000


def test_storages():
    storage = torch.UntypedStorage([1, 2, 3], device="cuda:1")
    assert storage.device == torch.device("cuda:1") and storage.resize_(2).tolist() == [1, 2]
    x = torch.ones(1 << 16, device="cuda")
    before = torch.cuda.memory_allocated()
    x.untyped_storage().resize_(0)
    assert torch.cuda.memory_allocated() == before - x.nbytes
    x.untyped_storage().resize_(x.nbytes)
    assert x.fill_(2).sum() == 2 << 16


def test_memory_snapshots():
    torch.cuda.memory._record_memory_history(max_entries=100)
    kept, freed = torch.empty(1000, device="cuda"), torch.empty(3 << 20, device="cuda")
    address, line = freed.data_ptr(), inspect.currentframe().f_lineno - 1
    del freed
    snapshot = pickle.loads(pickle.dumps(torch.cuda.memory._snapshot()))
    torch.cuda.memory._record_memory_history(None)

    segments = [segment for segment in snapshot["segments"] if segment["device"] == 0]
    assert sum(segment["total_size"] for segment in segments) == torch.cuda.memory_reserved()
    assert sum(segment["allocated_size"] for segment in segments) == torch.cuda.memory_allocated()
    blocks = {block["address"]: block for segment in segments for block in segment["blocks"]}
    block = blocks[kept.data_ptr()]
    assert (block["state"], block["requested_size"]) == ("active_allocated", 4000)
    assert (block["frames"][0]["filename"], block["frames"][0]["line"]) == (__file__, line)
    actions = [e["action"] for e in snapshot["device_traces"][0] if e["addr"] == address]
    assert actions == ["alloc", "free_requested", "free_completed"]
    assert "segments" in torch.cuda._memory_viz.segsum(snapshot)


def test_a_memory_fraction_limits_allocation():
    torch.cuda.set_per_process_memory_fraction(0.001)
    try:
        with pytest.raises(torch.cuda.OutOfMemoryError, match="CUDA out of memory"):
            torch.empty(torch.cuda.mem_get_info()[1] // 500, dtype=torch.uint8, device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("activities", ["CUDA", "CPU CUDA", None])
def test_the_profiler_gives_device_times(activities, capfd):
    kinds = activities and [getattr(torch.profiler.ProfilerActivity, a) for a in activities.split()]
    x = torch.ones(64, 64, device="cuda")
    with torch.profiler.profile(activities=kinds, profile_memory=True) as profile:
        with torch.profiler.record_function("nap"):
            torch.cuda._sleep(30_000_000)
        x @ x
    rows = {row.key: row for row in profile.key_averages()}
    assert rows["nap"].device_time_total >= 30_000 and rows["aten::mm"].device_time_total > 0
    assert rows["aten::mm"].device_memory_usage == x.nbytes
    assert "CUPTI" not in capfd.readouterr().err
