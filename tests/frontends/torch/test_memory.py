# SPDX-License-Identifier: MIT
"""Allocation, copies, pinned memory and files."""

import copy
import gc
import io
import itertools

import pytest
import torch

TYPES = [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float32, torch.complex128]
VIEWS = {
    "dense": lambda x: x[:4, :3].clone(),
    "transposed": lambda x: x[:3, :4].clone().t(),
    "strided": lambda x: x[::2, 1:7:2],
}


def test_statistics_are_exact():
    gc.collect()
    before = torch.vaccel.memory_allocated()
    torch.vaccel.reset_peak_memory_stats()
    x = torch.empty(1000, dtype=torch.uint8, device="vaccel")
    assert torch.vaccel.memory_allocated() == torch.accelerator.memory_allocated() == before + 1024
    assert f"{before + 1024:,}" in torch.vaccel.memory_summary()
    del x
    assert torch.vaccel.memory_allocated() == before
    assert torch.vaccel.max_memory_allocated() == before + 1024


def test_empty_cache_gives_memory_back():
    torch.empty(64 << 20, dtype=torch.uint8, device="vaccel")
    torch.vaccel.synchronize()
    reserved = torch.vaccel.memory_reserved()
    torch.vaccel.empty_cache()
    assert torch.vaccel.memory_reserved() <= reserved - (64 << 20)


def test_running_out_is_an_out_of_memory_error():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(torch.vaccel.mem_get_info()[1] + 1, dtype=torch.uint8, device="vaccel")
    assert torch.ones(2, device="vaccel").sum() == 2


@pytest.mark.parametrize("recorded", [False, True])
def test_record_stream_keeps_memory_from_reuse(recorded):
    side = torch.vaccel.Stream()
    x = torch.ones(3 << 20, device="vaccel")
    address = x.data_ptr()
    with side.hold():
        if recorded:
            x.record_stream(side)
        del x
        assert (torch.empty(3 << 20, device="vaccel").data_ptr() != address) == recorded


def test_pinned_copies_do_not_wait():
    source = torch.arange(8.0).pin_memory()
    assert source.is_pinned() and not torch.ones(1).is_pinned()
    with torch.vaccel.current_stream().hold():
        x = source.to("vaccel", non_blocking=True)
        del source
        torch.full([8], -1.0, pin_memory=True)  # Must not be given the source's memory.
        back = x[::2].to("cpu", torch.float64, non_blocking=True)
    torch.vaccel.synchronize()
    assert back.is_pinned()
    assert back.tolist() == [0, 2, 4, 6]


def test_a_pageable_source_may_die_at_once():
    with torch.vaccel.current_stream().hold():
        sent = [torch.full([999], i).to("vaccel", non_blocking=True) for i in range(50)]
    assert torch.equal(torch.stack(sent).cpu(), torch.arange(50)[:, None].expand(50, 999))


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize(
    "source, target",
    [("cpu", "vaccel"), ("vaccel", "cpu"), ("vaccel", "vaccel"), ("vaccel:1", "vaccel:0")],
)
def test_copies_between_all_layouts_and_types(source, target):
    values = torch.arange(64).view(8, 8) % 5
    for from_type, to_type, read, write in itertools.product(TYPES, TYPES, *[VIEWS.values()] * 2):
        expected = write(torch.zeros(8, 8, dtype=to_type)).copy_(read(values.to(from_type)))
        got = write(torch.zeros(8, 8, dtype=to_type).to(target))
        got.copy_(read(values.to(from_type).to(source)))
        assert torch.equal(got.cpu(), expected), (from_type, to_type)


def test_copies_keep_every_bit_at_any_rank():
    bits = torch.randint(0, 1 << 23, [2] * 10, dtype=torch.int32)  # All denormal.
    order = list(reversed(range(10)))
    got = bits.view(torch.float32).vaccel().permute(order).contiguous()
    assert torch.equal(got.cpu().view(torch.int32), bits.permute(order))


def test_lazy_conjugates_are_resolved():
    z = torch.randn(3, dtype=torch.complex64)
    assert torch.equal(z.vaccel().conj().cpu(), z.conj())
    assert torch.equal(z.vaccel().conj().imag.clone().cpu(), -z.imag)
    assert torch.equal(z.conj().vaccel().resolve_conj().cpu(), z.conj())


def test_resizing_keeps_the_contents():
    x = torch.arange(4, device="vaccel:1")
    assert x.resize_(100_000)[:4].tolist() == [0, 1, 2, 3]
    x.untyped_storage().resize_(0)
    assert x.untyped_storage().nbytes() == 0
    assert x.set_().device == torch.device("vaccel:1")


def test_moving_a_module_keeps_its_parameters():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    for device in "vaccel:0", "vaccel:1", "cpu":
        model.to(device)(torch.ones(2, device=device)).sum().backward()
        assert model[0].weight is model[1].weight is weight
        assert weight.device == weight.grad.device == torch.device(device)
    with pytest.raises(RuntimeError, match="incompatible tensor type"):
        torch.ones(2, device="vaccel").data = torch.ones(2).to_sparse()


def test_save_and_load_keep_devices_and_sharing():
    base = torch.arange(6.0, device="vaccel:1")
    file = io.BytesIO()
    torch.save([base, base[2:]], file)
    for location, device in (None, "vaccel:1"), ("cpu", "cpu"), ("vaccel:0", "vaccel:0"):
        whole, part = torch.load(io.BytesIO(file.getvalue()), map_location=location)
        assert whole.device == torch.device(device)
        part.zero_()
        assert whole.tolist() == [0, 1, 0, 0, 0, 0]
    assert torch.equal(copy.deepcopy(base), base)


def test_a_seed_gives_the_numbers_of_the_cpu():
    assert torch.equal(torch.randn(99, device="vaccel").cpu(), torch.randn(99))
    state = torch.vaccel.get_rng_state()
    first = torch.rand(5, device="vaccel")
    torch.vaccel.set_rng_state(state)
    assert torch.equal(first, torch.rand(5, device="vaccel"))
    ours, cpu = (torch.Generator(device).manual_seed(7) for device in ("vaccel", "cpu"))
    assert torch.equal(
        torch.randperm(9, generator=ours, device="vaccel").cpu(), torch.randperm(9, generator=cpu)
    )
    with pytest.raises(RuntimeError, match="Expected a 'vaccel' device type for generator"):
        torch.rand(1, generator=cpu, device="vaccel")
