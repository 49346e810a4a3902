# SPDX-License-Identifier: MIT
"""A random state of seed and offset, over the CPU's own sequence."""

import copy
import pickle
import struct

import pytest
import torch
from torch.utils.checkpoint import checkpoint


def draws(device, generator=None):
    options = {"device": device, "generator": generator}
    return [
        torch.rand(700, **options).tolist(),
        torch.randn(33, dtype=torch.float64, **options).tolist(),
        torch.randperm(9, **options).tolist(),
    ]


def short_state(seed, offset):
    return torch.tensor(list(struct.pack("Qq", seed, offset)), dtype=torch.uint8)


def test_a_seed_gives_the_cpus_numbers_whenever_the_state_is_read():
    for _ in range(3):
        assert draws("cuda") == draws("cpu")
        state = torch.cuda.get_rng_state()
        assert torch.equal(state, short_state(0, torch.cuda._get_rng_state_offset()))


@pytest.mark.parametrize("count", [0, 1, 623, 624, 625, 1248, 100_000])
def test_a_state_rewinds_another_process(count):
    """No position of this seed has been read here, so the Twister is wound from the start."""
    seed, words = 1000 + count, torch.Generator("cuda").manual_seed(0)
    torch.rand(count, device="cuda", generator=words)
    ours, cpu = torch.Generator("cuda"), torch.Generator().manual_seed(seed)
    ours.set_state(short_state(seed, words.get_offset()))
    torch.rand(count, generator=cpu)
    assert draws("cuda", ours) == draws("cpu", cpu)


def test_a_spare_normal_deviate_is_no_hidden_state():
    torch.randn(3, device="cuda")
    state, first = torch.cuda.get_rng_state(), torch.randn(3, device="cuda")
    torch.cuda.set_rng_state(state)
    assert torch.equal(first, torch.randn(3, device="cuda"))


def test_a_cards_offsets_give_sequences_that_do_not_overlap():
    generator, seen = torch.Generator("cuda"), set()
    for offset in 4, 8, 1024, 1 << 60:
        generator.set_state(short_state(5, offset))
        first = draws("cuda", generator)
        assert generator.get_offset() == offset + 12
        assert draws("cuda", generator.set_offset(offset)) == first
        seen.update(first[0])
    assert len(seen) > 4 * 695
    with pytest.raises(RuntimeError, match="multiple of 4"):
        generator.set_offset(2)


def test_the_state_of_an_earlier_release_goes_on_where_it_was():
    cpu = torch.Generator().manual_seed(7)
    torch.randn(3, generator=cpu)
    torch.cuda.set_rng_state(cpu.get_state())
    torch.cuda.set_rng_state(torch.cuda.get_rng_state())
    assert torch.randn(3, device="cuda").tolist() == torch.randn(3, generator=cpu).tolist()
    assert draws("cuda") == draws("cpu", cpu)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_a_generator_is_copied(clone):
    generator = torch.Generator("cuda").manual_seed(3)
    draws("cuda", generator)
    other = clone(generator)
    assert draws("cuda", other) == draws("cuda", generator)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_sees_the_same_dropout(reentrant):
    x = torch.ones(999, device="cuda", requires_grad=True)
    y = checkpoint(lambda t: torch.nn.functional.dropout(t) * t, x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y) and 300 < y.count_nonzero() < 700
