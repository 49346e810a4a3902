# SPDX-License-Identifier: MIT
"""A model that is run by name, with NumPy arrays. It is a qaicrt.InferenceSet."""

import cProfile
import itertools
import os
import pstats
import threading
import time
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

import qaicrt

Arrays = Mapping[str, np.ndarray[Any, Any]]


class _Set(qaicrt.InferenceSet):
    """Raises the cause of a failure, in place of logging it."""

    def _report(self, status: int, cause: bytes) -> qaicrt.QStatus:
        if status:
            raise RuntimeError(f"{qaicrt.QStatus(status).name}: {cause.decode(errors='replace')}")
        return qaicrt.QStatus.QS_SUCCESS


def _read_options(path: str | os.PathLike[str]) -> dict[str, Any]:
    import yaml

    with open(path, "rb") as file:
        options = yaml.safe_load(file) or {}
    if not isinstance(options, dict):
        raise ValueError(f"{path} does not map the names of options to values")
    return {str(name).replace("-", "_"): value for name, value in options.items()}


class Session:
    """Runs an ONNX file or a QPC. Any number of threads may call run().

    Options come from the YAML file `options_path`, and then from keywords. These have an effect:
    dev_id, num_activations, set_size, onnx_define_symbol, enable_metrics and enable_profiling.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str],
        options_path: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        self._options = options = (_read_options(options_path) if options_path else {}) | options
        if options.get("backend", "aic") != "aic":
            raise NotImplementedError(f"vaccel does not offer the backend {options['backend']!r}")
        self._qpc = qaicrt.Qpc(model_path, _symbols=options.get("onnx_define_symbol"))
        names = [mapping.bufferName for mapping in self._qpc.getBufferMappings()]
        ports = list(zip(names, self._qpc._layouts, strict=True))
        self.model_input_shape_dict = dict(ports[: self._qpc._inputs])
        self.model_output_shape_dict = dict(ports[self._qpc._inputs :])
        self._activations = int(options.get("num_activations", 1))
        self._depth = int(options.get("set_size", 10))
        self._set: _Set | None = None
        self._ids = itertools.count()
        self._latencies: list[float] = []
        self._profile = cProfile.Profile() if options.get("enable_profiling") else None
        self._measures = bool(options.get("enable_metrics") or self._profile)
        # Guards the making of the set; and the profiler, which follows one thread at a time.
        self._lock = threading.RLock()

    def setup(self) -> None:
        """Load the model on the device. The first run does so too."""
        self._loaded()

    def reset(self) -> None:
        """Free the device's memory."""
        self._set = None

    def _loaded(self) -> _Set:
        with self._lock:
            if self._set is None:
                device = self._options.get("dev_id")
                context = qaicrt.Context(None if device is None else [int(device)])
                self._set = _Set(context, self._qpc, None, self._depth, self._activations)
            return self._set

    def _buffers(self, input_dict: Arrays) -> list[qaicrt.QBuffer]:
        wanted = self.model_input_shape_dict
        if input_dict.keys() != wanted.keys():
            raise ValueError(f"the model takes the inputs {list(wanted)}, not {list(input_dict)}")
        buffers = []
        for name, (_, dtype) in wanted.items():
            array = np.asarray(input_dict[name], order="C")
            if array.dtype != dtype:
                raise ValueError(f'input "{name}" is {array.dtype}, but the model takes {dtype}')
            buffers.append(qaicrt.QBuffer(array))
        return buffers

    def _submit(self, inferences: _Set, buffers: list[qaicrt.QBuffer]) -> int:
        id = next(self._ids)
        _, handle = inferences.getAvailable()
        assert handle
        handle.setInputBuffers(buffers)
        inferences.submit(handle, id)
        return id

    def _collect(self, inferences: _Set, id: int) -> Arrays:
        _, handle = inferences.getCompletedId(id)
        assert handle
        outputs = handle.getBuffers()[1][self._qpc._inputs :]
        inferences.putCompleted(handle)
        return {
            name: np.frombuffer(output._memory(), dtype).reshape(
                output._layout[1] if output._layout else -1
            )
            for (name, (_, dtype)), output in zip(
                self.model_output_shape_dict.items(), outputs, strict=True
            )
        }

    def _run(self, inferences: _Set, input_dict: Arrays) -> Arrays:
        start = time.perf_counter()
        outputs = self._collect(inferences, self._submit(inferences, self._buffers(input_dict)))
        if self._measures:
            self._latencies.append(time.perf_counter() - start)
        return outputs

    def run(self, input_dict: Arrays) -> Arrays:
        """Run one inference, and give its outputs by name."""
        if self._profile is None:
            return self._run(self._loaded(), input_dict)
        with self._lock:
            return self._profile.runcall(self._run, self._loaded(), input_dict)

    def run_benchmark(
        self,
        num_inferences: int | str | None = None,
        inf_time: float | None = None,
        input_dict: Arrays | None = None,
    ) -> tuple[int, float, float, int]:
        """Keep the device busy for a number of inferences (40), or for `inf_time` seconds.

        Give how many completed, the samples a second, the seconds taken, and the batch size.
        Without `input_dict`, the inputs are zeros.
        """
        if input_dict is None:
            input_dict = {name: np.zeros(*of) for name, of in self.model_input_shape_dict.items()}
        inferences, buffers = self._loaded(), self._buffers(input_dict)
        limit = int(num_inferences) if num_inferences is not None else None if inf_time else 40
        start, completed = time.perf_counter(), 0
        queued: list[int] = []
        try:
            while limit is None or completed < limit:
                if inf_time and time.perf_counter() - start >= inf_time:
                    break
                if len(queued) == self._depth * self._activations:
                    self._collect(inferences, queued.pop(0))
                queued.append(self._submit(inferences, buffers))
                completed += 1
            while queued:
                self._collect(inferences, queued.pop(0))
        finally:
            if queued:
                self.reset()
        seconds = time.perf_counter() - start
        first = next((input_dict[name] for name in self.model_input_shape_dict), 0)
        batch = (*np.shape(first), 1)[0]
        rate = completed * batch / seconds
        print(
            f"{completed} inferences of batch size {batch} in {seconds:.3f} s: {rate:.1f} a second"
        )
        return completed, rate, seconds, batch

    def get_metrics(self) -> dict[str, float]:
        """The count of the calls of run(), and their latencies in seconds."""
        if not self._measures:
            raise RuntimeError("metrics need a Session with enable_metrics or enable_profiling")
        times = np.array(self._latencies or [0])
        return {
            "num_of_inferences": len(self._latencies),
            "min_latency": float(times.min()),
            "max_latency": float(times.max()),
            "avg_latency": float(times.mean()),
            **{f"P{rank}": float(np.percentile(times, rank)) for rank in (25, 50, 75, 90, 99)},
            "total_inference_time": float(times.sum()),
        }

    def print_metrics(self) -> None:
        for name, value in self.get_metrics().items():
            print(f"{name}: {value}" if isinstance(value, int) else f"{name}: {value:.6f} s")

    def print_profile_data(self, n: int | None = None) -> None:
        """Print the `n` Python functions in which run() spent most time."""
        if self._profile is None:
            raise RuntimeError("profile data needs a Session with enable_profiling")
        with self._lock:
            if self._latencies:
                pstats.Stats(self._profile).sort_stats("tottime").print_stats(n or 1.0)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"vaccel does not offer qaic.Session.{name}")
