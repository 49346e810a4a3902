# SPDX-License-Identifier: MIT
"""set_sync_debug_mode() must see the calls that wait on a card, whichever of them wait here."""

import warnings

import pytest
import torch

WAITING = """
x.sum().item()
bool(one)
x.cpu()
x.tolist()
host.cuda()
pinned.copy_(x)
torch.tensor([1.0], device="cuda")
x.nonzero()
torch.where(mask)
x[mask]
x[index_on_cpu]
x.__setitem__(mask, one)
x.__setitem__(index_on_cpu, one)
x.__setitem__(index, torch.tensor(1.0))
x.masked_select(mask)
x.masked_fill(mask, one)
x.unique()
x.unique_consecutive()
index.bincount()
torch.equal(x, x)
torch.allclose(x, x)
torch.nn.functional.one_hot(index)
x.repeat_interleave(index + 1)
torch.normal(x, x.abs())
torch.histc(x)
torch.linalg.inv(torch.eye(2, device="cuda"))
torch.linalg.eigh(torch.eye(2, device="cuda"))
torch.cuda.current_stream().synchronize()
torch.accelerator.current_stream().synchronize()
"""

NOT_WAITING = """
x.cumprod(0)
x.sort()
x.to(torch.complex64) * 2
x[index]
x[mask_on_cpu]
x.__setitem__(mask, 1.0)
x.__setitem__(mask_on_cpu, one)
x.__setitem__(index, one)
x.to("cuda:1")
x.to("cpu", non_blocking=True)
host.to("cuda", non_blocking=True)
x[:0].cpu()
x * torch.tensor(2.0)
x.nonzero_static(size=2)
x.repeat_interleave(index + 1, output_size=10)
torch.any(one)
torch.histc(x, min=0, max=1)
torch.normal(x, 1.0)
torch.randperm(100, device="cuda")
torch.multinomial(x.abs() + 1, 2)
torch.nn.functional.one_hot(index, 4)
torch.nn.functional.dropout(x)
torch.nn.functional.cross_entropy(x.expand(4, 4).clone().requires_grad_(), index).backward()
torch.linalg.inv_ex(torch.eye(2, device="cuda"))
torch.cuda.current_stream().record_event().synchronize()
torch.cuda.synchronize()
torch.cuda.empty_cache()
"""


@pytest.fixture
def names():
    host, index = torch.arange(4.0), torch.arange(4)
    yield {
        "torch": torch,
        "host": host,
        "pinned": host.pin_memory(),
        "x": host.cuda(),
        "one": torch.ones((), device="cuda"),
        "index": index.cuda(),
        "index_on_cpu": index,
        "mask": (host > 1).cuda(),
        "mask_on_cpu": host > 1,
    }
    torch.cuda.set_sync_debug_mode("default")
    torch.cuda.synchronize()


def count_warnings(call, names):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        eval(call, names)
    return sum("called a synchronizing CUDA operation" in str(each.message) for each in caught)


@pytest.mark.parametrize("call", WAITING.split("\n")[1:-1])
def test_a_call_that_waits_on_a_card_warns_or_raises(call, names):
    assert count_warnings(call, names) >= 1
    torch.cuda.set_sync_debug_mode("error")
    with pytest.raises(RuntimeError, match="called a synchronizing CUDA operation"):
        eval(call, names)


@pytest.mark.parametrize("call", NOT_WAITING.split("\n")[1:-1])
def test_any_other_call_is_silent(call, names):
    assert count_warnings(call, names) == 0


def test_one_call_warns_once(names):
    assert [count_warnings(call, names) for call in ("one.item()", "x[mask]")] == [1, 1]


@pytest.mark.parametrize("module", ["cuda", "vaccel"])
def test_the_mode_is_kept_and_checked(module, names):
    module = getattr(torch, module)
    for mode, number in ("warn", 1), (2, 2), ("default", 0):
        module.set_sync_debug_mode(mode)
        assert module.get_sync_debug_mode() == number
    for mode in "loud", 3:
        with pytest.raises(RuntimeError, match="invalid value of debug_mode"):
            module.set_sync_debug_mode(mode)
