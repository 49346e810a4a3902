# SPDX-License-Identifier: MIT
"""Copies between the devices of one process, which DataParallel is built on."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _patch

_Streams = Sequence[torch.Stream | None] | None


def _broadcast_out(tensor: Tensor, outputs: Sequence[Tensor]) -> list[Tensor]:
    for output in outputs:
        if not output.is_cuda or output.shape != tensor.shape:
            raise RuntimeError(
                f"Expected all output tensors to be CUDA tensors of shape {list(tensor.shape)}"
            )
    return [output.copy_(tensor, non_blocking=True) for output in outputs]


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(torch.device("cuda", device), non_blocking=True) for device in devices]


def _broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    if any(tensor.get_device() != devices[0] for tensor in tensors):
        raise RuntimeError(f"All tensors must be on devices[0]: {devices[0]}")
    copies = [[tensor.detach().cuda(device) for tensor in tensors] for device in devices[1:]]
    return [list(tensors), *copies]


def _stream_for(streams: _Streams, index: int, device: int) -> torch.cuda.StreamContext:
    stream = streams[index] if streams and index < len(streams) else None
    if stream is not None and stream.device_index != device:
        raise RuntimeError(f"Expected the stream at index {index} to be on cuda:{device}")
    return torch.cuda.stream(stream)


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, streams: _Streams
) -> list[Tensor]:
    if sizes is not None and len(sizes) != len(devices):
        raise RuntimeError("Expected devices and chunk_sizes to be of same length")
    chunks = list(tensor.chunk(len(devices), dim) if sizes is None else tensor.split(sizes, dim))
    for index, (chunk, device) in enumerate(zip(chunks, devices, strict=False)):
        if device != tensor.get_device():
            with _stream_for(streams, index, device):
                chunks[index] = chunk.cuda(device, non_blocking=True)
    return chunks


def _scatter_out(
    tensor: Tensor, outputs: Sequence[Tensor], dim: int, streams: _Streams
) -> list[Tensor]:
    chunks = tensor.split([output.size(dim) for output in outputs], dim)
    for index, (chunk, output) in enumerate(zip(chunks, outputs, strict=True)):
        with _stream_for(streams, index, output.get_device()):
            _broadcast_out(chunk, [output])
    return list(outputs)


def _gather_out(tensors: Sequence[Tensor], output: Tensor, dim: int) -> Tensor:
    places = output.split([tensor.size(dim) for tensor in tensors], dim)
    for place, tensor in zip(places, tensors, strict=True):
        if not tensor.is_cuda or tensor.shape != place.shape:
            raise RuntimeError(
                f"Expected all input tensors to be CUDA tensors that differ only in dim {dim}"
            )
        place.copy_(tensor, non_blocking=output.is_cuda)
    return output


def _gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    if not tensors:
        raise RuntimeError("Expected at least one tensor to gather from")
    shape = list(tensors[0].shape)
    shape[dim] = sum(tensor.size(dim) for tensor in tensors)
    formats = {torch._prims_common.suggest_memory_format(tensor) for tensor in tensors}
    output = torch.empty(
        shape,
        dtype=tensors[0].dtype,
        device="cpu" if destination == -1 else torch.device("cuda", destination),
        memory_format=formats.pop() if len(formats) == 1 else torch.contiguous_format,
    )
    return _gather_out(tensors, output, dim)


def install() -> None:
    for function in (
        *(_broadcast, _broadcast_out, _broadcast_coalesced),
        *(_scatter, _scatter_out, _gather, _gather_out),
    ):
        setattr(torch._C, function.__name__, function)
    torch.cuda.nccl.is_available = lambda tensors: False
    _patch.bind(_nccl_version=lambda: 2 << 32 | 27 << 16, _nccl_version_suffix=lambda: b"")
