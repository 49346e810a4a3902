# SPDX-License-Identifier: MIT
"""Whole networks give the CPU's results."""

import copy
import runpy

import pytest
import torch
from torch import nn


def test_resnet18_needs_no_cpu_operator():
    torchvision = pytest.importorskip("torchvision")
    model, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        expected = model(x)
        with torch.vaccel.allow_fallback(False):
            got = model.vaccel()(x.vaccel()).cpu()
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_distilgpt2():
    import transformers

    name = "distilbert/distilgpt2"
    prompt = transformers.AutoTokenizer.from_pretrained(name)("A card is", return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name)

    @torch.no_grad()
    def run(device):
        inputs = prompt.to(device)
        return model.to(device)(**inputs).logits, model.generate(**inputs, max_new_tokens=12)

    expected = run("cpu")
    torch.testing.assert_close(run("vaccel"), expected, check_device=False, rtol=1e-4, atol=1e-3)


def encoder(hooked=False, **options):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)
    if hooked:
        layer.linear1.register_forward_hook(lambda *_: None)
    return nn.TransformerEncoder(layer, 2, nn.LayerNorm(8))


PADDING = {
    "at the end": [[0, 0, 0, 1], [0, 1, 1, 1], [0, 0, 1, 1]],
    "of a whole sequence": [[0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 1, 1]],
    "in the middle": [[0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 0]],
}
MASKED = {
    "encoder": (encoder, lambda net, x, mask: net(x, src_key_padding_mask=mask)),
    "hooked": (
        lambda: encoder(hooked=True, activation="gelu"),
        lambda net, x, mask: net(x, src_key_padding_mask=mask),
    ),
    "norm first": (
        lambda: encoder(norm_first=True),
        lambda net, x, mask: net(x, src_key_padding_mask=mask),
    ),
    "two masks": (encoder, lambda net, x, mask: net(x, mask.new_ones(4, 4).triu(1), mask)),
    "attention": (
        lambda: nn.MultiheadAttention(8, 2, batch_first=True),
        lambda net, x, mask: (net(x, x, x, mask), net(x, x, x, average_attn_weights=False)),
    ),
}


@pytest.mark.filterwarnings("ignore:.*nested")
@pytest.mark.parametrize("padding", PADDING)
@pytest.mark.parametrize("name", MASKED)
def test_the_fast_paths_of_transformers_give_the_whole_result_of_the_cpu(name, padding):
    make, call = MASKED[name]
    net, x, mask = make().eval(), torch.randn(3, 4, 8), torch.tensor(PADDING[padding]).bool()
    with torch.no_grad():
        for parameter in net.parameters():
            parameter.normal_(std=0.5)
        expected = call(net, x, mask)
        with torch.vaccel.allow_fallback(False):
            got = call(net.vaccel(), x.vaccel(), mask.vaccel())
    torch.testing.assert_close(got, expected, check_device=False, equal_nan=True)


@pytest.mark.filterwarnings("ignore:.*nested")
def test_an_encoder_with_padding_runs_under_autocast():
    net, x, mask = encoder().eval(), torch.randn(3, 4, 8), torch.tensor(PADDING["at the end"]) > 0
    expected = net(x, src_key_padding_mask=mask)[~mask]
    with torch.no_grad(), torch.autocast("vaccel"):
        got = net.vaccel()(x.vaccel(), src_key_padding_mask=mask.vaccel())
    torch.testing.assert_close(got.float().cpu()[~mask], expected, rtol=0.02, atol=0.02)


def test_training_with_a_prefetcher_reaches_the_loss_of_the_cpu(root):
    train = runpy.run_path(root / "Documentation/examples/torch_prefetch.py")["train"]
    expected = train("cpu")
    assert expected[-1] < expected[0] / 2
    assert train("vaccel") == pytest.approx(expected, rel=1e-3)
    assert not torch.vaccel.operator_counts().cpu


def steps(model, x, optimizer_type, **options):
    optimizer = optimizer_type(model.parameters(), lr=0.01, **options)
    torch.manual_seed(1)
    for _ in range(3):
        optimizer.zero_grad()
        y = model(x)
        (y[0] if isinstance(y, tuple) else y).square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    return model.state_dict()


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(8, 4, 2),
        lambda: nn.GRU(8, 4),
        lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0),
        lambda: nn.Sequential(nn.BatchNorm1d(5), nn.Linear(8, 2)),
        lambda: nn.Sequential(nn.Dropout(), nn.Linear(8, 2)),
    ],
    ids=["lstm", "gru", "transformer", "batch norm", "dropout"],
)
def test_layers_train(make):
    model, x = make(), torch.randn(3, 5, 8)
    with torch.vaccel.allow_fallback(False):
        got = steps(copy.deepcopy(model).vaccel(), x.vaccel(), torch.optim.SGD)
    torch.testing.assert_close(got, steps(model, x, torch.optim.SGD), check_device=False)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad"])
def test_optimizers_stay_on_the_device(name):
    model, x, optimizer = nn.Linear(8, 3), torch.randn(5, 8), getattr(torch.optim, name)
    with torch.vaccel.allow_fallback(False):
        got = steps(copy.deepcopy(model).vaccel(), x.vaccel(), optimizer, weight_decay=0.1)
    expected = steps(model, x, optimizer, weight_decay=0.1)
    torch.testing.assert_close(got, expected, check_device=False)
