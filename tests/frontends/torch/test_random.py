# SPDX-License-Identifier: MIT
"""Random operators give the CPU's numbers, wait for no work on the device, and do not fall back."""

import pytest
import torch
import torch.nn.functional as F


def dropout_with_gradient(x):
    y = F.dropout(x.requires_grad_(), 0.3)
    return torch.stack([y, *torch.autograd.grad(y, x, x + 1)]).detach()


DRAWS = {
    "dropout": dropout_with_gradient,
    "mask": lambda x: torch.native_dropout(x, 0.1, True)[1],
    "all dropped": lambda x: torch.native_dropout(x, 1, None)[0],
    "not training": lambda x: torch.stack(torch.native_dropout(x, 0.5, False)),
    "feature dropout": lambda x: F.dropout2d(x, 0.4),
    "alpha dropout": lambda x: F.alpha_dropout(x, 0.4, training=True),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.2),
    "bernoulli_": lambda x: x.bernoulli_(0.3),
    "bernoulli": torch.bernoulli,
    "bernoulli out": lambda x: torch.bernoulli(x, out=x.new_empty(0)),
    "bernoulli broadcast": lambda x: torch.empty_like(x, dtype=torch.bool).bernoulli_(x[0, 0]),
    "uniform_": lambda x: x.uniform_(-2, 3),
    "exponential_": lambda x: x.exponential_(2),
    "cauchy_": lambda x: x.cauchy_(),
    "geometric_": lambda x: x.geometric_(0.2),
    "log_normal_": lambda x: x.log_normal_(),
    "normal_": lambda x: x.contiguous().normal_(1, 2),
    "random_": lambda x: x.random_() + x.clone().random_(5) + x.clone().random_(-3, 3),
    "rand": lambda x: torch.rand(7, device=x.device) + torch.randn(7, device=x.device),
    "rand_like": lambda x: torch.rand_like(x) + torch.randint_like(x, 9),
    "randn_like": lambda x: torch.randn_like(x.contiguous()),
    "randint": lambda x: torch.randint(5, [300], device=x.device),
    "randperm": lambda x: torch.randperm(300, device=x.device),
}
LAYOUTS = {
    "row-major": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 3, 1),
    "gaps": lambda x: x[:, 1:, :, ::2],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_draw_waits_for_nothing_and_has_the_numbers_of_the_cpu(draw, layout, dtype):
    x = torch.linspace(0, 1, 840, dtype=dtype).view(4, 5, 6, 7)
    ours, stream = layout(x.vaccel()), torch.vaccel.current_stream()
    with stream.hold(), torch.vaccel.allow_fallback(False):
        got = draw(ours)
        assert not stream.query()
    torch.testing.assert_close(got.cpu(), draw(layout(x)))
    assert torch.equal(torch.vaccel.get_rng_state(), torch.get_rng_state())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.complex64])
def test_other_types(dtype):
    def draws(x):
        y = torch.native_dropout(x, 0.3, True)[0]
        return [y, torch.rand_like(x), torch.randn_like(x), torch.bernoulli(x.real)]

    x = torch.linspace(0, 1, 300).to(dtype)
    got, expected = draws(x.vaccel()), draws(x)
    # The CPU rounds dropout's factor to 16 bits, where a card does not.
    torch.testing.assert_close(got[0].cpu(), expected[0])
    torch.testing.assert_close(got[1:], expected[1:], check_device=False, rtol=0, atol=0)


@pytest.mark.parametrize("words_before", [0, 1, 2, 623, 624, 625])
def test_masks_from_every_place_in_the_twister(words_before):
    """The Twister has 624 words, and masks are drawn 2,496 elements at a time."""
    ours, cpu = (torch.Generator(device).manual_seed(5) for device in ("vaccel", "cpu"))
    for count in 312, 0, 127, 128, 311, 313, 2495, 2496, 2497, 20_000:
        for p in 0, 1e-3, 0.5, 0.9, 1:
            masks = []
            for generator in ours, cpu:
                torch.rand(words_before, generator=generator, device=generator.device)
                mask = torch.empty(count, dtype=torch.bool, device=generator.device)
                masks.append(mask.bernoulli_(p, generator=generator).cpu())
            assert torch.equal(*masks) and torch.equal(ours.get_state(), cpu.get_state())


def test_a_mask_compares_all_53_bits():
    for draw in torch.rand(300, dtype=torch.float64)[:20]:
        for p in draw.item(), draw.nextafter(draw + 1).item():
            torch.manual_seed(0)
            got = torch.empty(300, device="vaccel").bernoulli_(p)
            assert torch.equal(got.cpu(), torch.empty(300).bernoulli_(p))


def test_queued_draws_keep_their_own_numbers():
    with torch.vaccel.current_stream().hold():
        got = [torch.rand(count, device="vaccel") for count in [2000] * 9 + [(8 << 20) + 1]]
    assert all(torch.equal(each.cpu(), torch.rand(len(each))) for each in got)


def test_a_replay_drops_what_an_eager_call_would():
    x, graph = torch.ones(999, device="vaccel"), torch.vaccel.Graph()
    with torch.vaccel.graph(graph), torch.vaccel.allow_fallback(False):
        y = F.dropout(x, 0.5) + torch.bernoulli(x / 2) + torch.randperm(999, device="vaccel")
    for _ in range(2):
        graph.replay()
        cpu = torch.ones(999)
        assert torch.equal(y.cpu(), F.dropout(cpu) + torch.bernoulli(cpu / 2) + torch.randperm(999))
        assert torch.equal(F.dropout(x).cpu(), F.dropout(cpu))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.bernoulli_(1.5), "p to be in"),
        (lambda x: torch.native_dropout(x, -1, True), "p to be in"),
        (lambda x: torch.native_dropout(x.long(), 0.5, True), "can't be cast"),
        (lambda x: x.uniform_(2, 1), "from=2 > to=1"),
        (lambda x: x.long().normal_(), "not implemented for 'Long'"),
        (lambda x: x[:1].expand(5).uniform_(), "single memory location"),
        (lambda x: torch.randperm(-1, out=x), "non-negative"),
    ],
)
def test_bad_arguments_raise_as_on_the_cpu(call, message):
    for device in "cpu", "vaccel":
        with pytest.raises(RuntimeError, match=message):
            call(torch.ones(300, device=device))


@pytest.mark.parametrize("bad", [-0.1, 1.1, float("nan")])
def test_a_bad_probability_on_the_device_fails_its_stream(python, bad):
    assert "probabilities from 0 to 1" in python(f"""
        import torch
        try:
            torch.bernoulli(torch.tensor([0.5, float("{bad}")], device="vaccel")).tolist()
        except RuntimeError as error:
            print(error)
    """)
