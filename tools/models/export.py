# SPDX-License-Identifier: MIT
"""Fetch the reference models from the Hugging Face hub, and cache them as ONNX files.

A PyTorch model is written twice: NAME.onnx by the TorchScript exporter (opset 17), and
NAME-dynamo.onnx by the torch.export one (its default opset, with the weights in a second file).
Batch size and sequence length are symbolic. A file that is already there is left alone.
"""

import argparse
import functools
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import timm
import torch
import torchvision
import transformers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16


@dataclass
class Network:
    """A module, with an example of each input and the names of the inputs' symbolic axes."""

    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    axes: dict[int, str]


class Logits(torch.nn.Module):
    """A transformers model as a function from one tensor to one tensor."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(x).logits
        return logits


class CausalLogits(Logits):
    """With no mask, the model looks for packed sequences, which TorchScript cannot export."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x, attention_mask=torch.ones_like(x)).logits


class Tagger(torch.nn.Module):
    """Two layers of LSTM, and a score for each class at each place."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(256, 512, 2, batch_first=True)
        self.head = torch.nn.Linear(512, 64)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.lstm(x)[0])
        return logits


class NextToken(Logits):
    """One step of a decoder. `past` has the keys and the values of every layer."""

    def forward(self, x: torch.Tensor, past: torch.Tensor | None = None) -> torch.Tensor:
        assert past is not None
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(past):
            cache.update(keys, values, layer)
        mask = torch.zeros(1, 1, 1, past.shape[-2] + 1)
        return self.model(x, attention_mask=mask, past_key_values=cache).logits


def classifier(module: torch.nn.Module) -> Network:
    return Network(module, {"input": torch.randn(2, 3, 224, 224)}, {0: "batch"})


def from_timm(name: str) -> Network:
    return classifier(timm.create_model(name, pretrained=True))


def untrained(make: Callable[..., torch.nn.Module], name: str) -> Network:
    """Seeded random weights, not trained ones. Fitted statistics keep activations from dying."""
    model = make(name)
    torch.optim.swa_utils.update_bn([torch.randn(8, 3, 224, 224)], model)
    return classifier(model)


def vit() -> Network:
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "google/vit-base-patch16-224"
    )
    return classifier(Logits(model))


def distilgpt2() -> Network:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", use_cache=False
    )
    tokens = torch.randint(model.config.vocab_size, (2, 16))
    return Network(CausalLogits(model), {"input_ids": tokens}, {0: "batch", 1: "sequence"})


def lstm() -> Network:
    return Network(Tagger(), {"input": torch.randn(1, 128, 256)}, {})


def decoder() -> Network:
    """Eight layers of a Llama with seeded random weights, at the token after 128 others."""
    config = transformers.LlamaConfig(
        vocab_size=16000,
        hidden_size=768,
        intermediate_size=2048,
        num_hidden_layers=8,
        num_attention_heads=12,
        num_key_value_heads=4,
        attn_implementation="eager",
    )
    inputs = {"input_ids": torch.tensor([[7]]), "past": torch.randn(8, 2, 1, 4, 128, 64)}
    return Network(NextToken(transformers.LlamaForCausalLM(config)), inputs, {})


def export(make: Callable[[], Network], path: Path, *, dynamo: bool) -> None:
    torch.manual_seed(0)
    network = make()
    torch.onnx.export(
        network.module.eval(),
        tuple(network.inputs.values()),
        path,
        input_names=list(network.inputs),
        output_names=["logits"],
        dynamo=dynamo,
        verbose=False,
        opset_version=None if dynamo else 17,
        dynamic_shapes=[network.axes for _ in network.inputs] if dynamo else None,
        dynamic_axes=None if dynamo else dict.fromkeys([*network.inputs, "logits"], network.axes),
    )


def minilm(path: Path, variant: str = "model") -> None:
    original = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx")
    shutil.copyfile(original, path)


def minilm_fp16(path: Path) -> None:
    minilm(path)
    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), path)


def source_of(path: Path) -> Path:
    """The model that NAME-FORM.onnx is made from. It is cached beside the folder of drafts."""
    source = path.parents[1] / f"{path.stem.split('-')[0]}.onnx"
    if not source.exists():
        write(source)
    return source


class Pictures(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.pictures = iter(np.random.default_rng(0).uniform(-1, 1, (2, 1, 3, 224, 224)))

    def get_next(self) -> dict[str, np.ndarray] | None:
        picture = next(self.pictures, None)
        return None if picture is None else {"input": picture.astype(np.float32)}


def static(path: Path) -> None:
    """Weights of 7 bits: without VNNI, onnxruntime's sums saturate with those of 8."""
    quantization.quantize_static(
        source_of(path),
        path,
        Pictures(),
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def four_bits(path: Path, accuracy_level: int) -> None:
    quantiser = MatMulNBitsQuantizer(
        onnx.load(source_of(path)), block_size=32, is_symmetric=True, accuracy_level=accuracy_level
    )
    quantiser.process()
    onnx.save(quantiser.model.model, path)


def piper(path: Path) -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(huggingface_hub.hf_hub_download("rhasspy/piper-voices", voice), path)


def detector(name: str, path: Path, **options: float) -> None:
    """Seeded random weights, with fitted statistics. The input is one picture."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name, weights_backbone=None, num_classes=5, **options)
    torch.optim.swa_utils.update_bn([torch.randn(2, 3, 160, 160)], model.backbone)
    names = {"input_names": ["picture"], "output_names": ["boxes", "second", "third"]}
    torch.onnx.export(model.eval(), ([torch.rand(3, 160, 160)],), path, dynamo=False, **names)


NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet18": functools.partial(from_timm, "resnet18.a1_in1k"),
    "resnet50": functools.partial(from_timm, "resnet50.a1_in1k"),
    "mobilenetv2": functools.partial(untrained, timm.create_model, "mobilenetv2_100"),
    "vit": vit,
    "distilgpt2": distilgpt2,
}

# These are only timed, so one exporter will do.
TIMED: dict[str, Callable[[], Network]] = {
    "densenet121": functools.partial(untrained, torchvision.models.get_model, "densenet121"),
    "shufflenetv2": functools.partial(
        untrained, torchvision.models.get_model, "shufflenet_v2_x1_0"
    ),
    "lstm": lstm,
    "decoder": decoder,
}

WRITERS: dict[str, Callable[[Path], None]] = {
    "piper": piper,
    "faster-rcnn": functools.partial(
        detector, "fasterrcnn_resnet50_fpn", min_size=160, rpn_post_nms_top_n_test=100
    ),
    "ssd": functools.partial(detector, "ssd300_vgg16"),
    "minilm": minilm,
    "minilm-fp16": minilm_fp16,
    "minilm-quantized": functools.partial(minilm, variant="model_quantized"),
    "resnet18-static": static,
    "resnet50-static": static,
    "mobilenetv2-static": static,
    "decoder-int4": functools.partial(four_bits, accuracy_level=0),
    "decoder-int4-int8": functools.partial(four_bits, accuracy_level=4),
    **{name: functools.partial(export, make, dynamo=False) for name, make in TIMED.items()},
    **{
        name + suffix: functools.partial(export, make, dynamo=dynamo)
        for suffix, dynamo in (("", False), ("-dynamo", True))
        for name, make in NETWORKS.items()
    },
}


def write(path: Path) -> None:
    """Make the model's files appear whole, the .onnx file last."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        WRITERS[path.stem](draft)
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file == draft):
            file.rename(path.with_name(file.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="+", choices=WRITERS, metavar="NAME", help="%(choices)s")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        path = arguments.directory / f"{name}.onnx"
        if not path.exists():
            write(path)


if __name__ == "__main__":
    main()
