# SPDX-License-Identifier: MIT
"""Capture and replay through torch.cuda, with eager execution as the oracle."""

import copy
import ctypes
import gc
import threading

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def capture(work, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        result = work()
    return graph, result


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)


def test_nothing_runs_until_a_replay():
    x = torch.zeros(8, device="cuda")
    graph, capturing = capture(lambda: (x.add_(1), torch.cuda.is_current_stream_capturing())[1])
    assert capturing and not torch.cuda.is_current_stream_capturing()
    assert x.sum().item() == 0
    for _ in range(3):
        graph.replay()
    assert x.tolist() == [3] * 8


def test_a_side_stream_joins_by_its_waits():
    x, side = torch.ones(8, device="cuda"), torch.cuda.Stream()

    def work():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            assert torch.cuda.is_current_stream_capturing()
            left = x * 2 + torch.rand_like(x)
        right = x * 3 + torch.rand_like(x)
        torch.cuda.current_stream().wait_stream(side)
        return left - right

    graph, y = capture(work)
    x.fill_(5)
    graph.replay()
    torch.manual_seed(0)
    assert_same(y, x * 2 + torch.rand_like(x) - (x * 3 + torch.rand_like(x)))


def test_pinned_memory_is_read_and_written_at_each_replay():
    source, target = torch.zeros(4).pin_memory(), torch.zeros(4).pin_memory()
    graph, _ = capture(
        lambda: target.copy_(source.to("cuda", non_blocking=True) + 1, non_blocking=True)
    )
    for value in 1, 7:
        source.fill_(value)
        graph.replay()
        torch.cuda.synchronize()
        assert target.tolist() == [value + 1] * 4


def test_an_external_event_is_recorded_in_each_replay():
    x = torch.ones(8, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
    graph, _ = capture(lambda: (start.record(), torch.cuda._sleep(10**6), x.add_(1), end.record()))
    graph.replay()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) >= 1


def test_the_profiler_gives_a_captured_operator_no_device_time(capfd):
    x = torch.ones(8, device="cuda")
    with torch.profiler.profile() as profile:
        capture(x.neg)[0].replay()
    (row,) = (row for row in profile.key_averages() if row.key == "aten::neg")
    assert row.device_time_total == 0 and "Failed to measure" not in capfd.readouterr().err


def test_the_life_of_a_graph(tmp_path):
    x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph(keep_graph=True)
    with pytest.raises(RuntimeError, match=r"preceding successful capture|must have been called"):
        graph.replay()
    with pytest.raises(RuntimeError, match="non-default stream"):
        graph.capture_begin()
    with torch.cuda.graph(graph):
        assert torch.cuda.CUDAGraph.get_currently_capturing_graph() is graph
        x.mul_(2)
    with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(RuntimeError, match="already owns"):
        graph.capture_begin()
    graph.instantiate()
    assert graph.raw_cuda_graph() == graph.raw_cuda_graph_exec() != 0
    graph.debug_dump(str(tmp_path / "graph.dot"))
    assert "aten::mul_" in (tmp_path / "graph.dot").read_text()
    graph.replay()
    graph.reset()
    with torch.cuda.graph(graph):
        x.add_(1)
    graph.replay()
    assert x.tolist() == [3] * 8
    with pytest.warns(UserWarning, match="Graph is empty"):
        capture(lambda: None)


def test_a_graph_that_dies_in_its_capture_ends_it():
    with torch.cuda.stream(torch.cuda.Stream()):
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        del graph
        gc.collect()
        assert torch.ones(2, device="cuda").sum().item() == 2


def unjoined(x):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x.add_(1)


REFUSED = {
    "item": lambda x: x[0].item(),
    "bool": lambda x: bool(x[0] > 0),
    "synchronize": lambda x: torch.cuda.synchronize(),
    "stream synchronize": lambda x: torch.cuda.current_stream().synchronize(),
    "stream query": lambda x: torch.cuda.current_stream().query(),
    "event query": lambda x: torch.cuda.current_stream().record_event().query(),
    "download": lambda x: x.cpu(),
    "pageable download": lambda x: torch.empty(8).copy_(x, non_blocking=True),
    "pageable upload": lambda x: x.copy_(torch.ones(8), non_blocking=True),
    "new tensor": lambda x: torch.tensor([1.0, 2.0], device="cuda"),
    "list of indices": lambda x: x[[0, 2]],
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "unique": lambda x: x.unique(),
    "repeat_interleave": lambda x: x.repeat_interleave(x.long()),
    "inverse": lambda x: torch.linalg.inv(x.diag()),
}


@pytest.mark.parametrize("name", [*REFUSED, "unjoined"])
def test_what_a_card_refuses_is_refused_at_its_line(name):
    x = torch.ones(8, device="cuda")
    work = REFUSED.get(name, unjoined)
    line = work.__code__.co_firstlineno + (2 if work is unjoined else 0)
    with pytest.raises(torch.AcceleratorError, match=rf"test_graphs\.py:{line}\b") as refusal:
        capture(lambda: work(x))
    assert refusal.value.error_code == (904 if work is unjoined else 901)
    graph, y = capture(lambda: x + 1)
    graph.replay()
    assert y.tolist() == [2] * 8


@pytest.mark.parametrize("mode", ["global", "thread_local"])
def test_the_mode_says_whether_another_thread_may_wait(mode):
    x, errors = torch.ones(8, device="cuda"), []

    def read():
        try:
            x.sum().item()
        except RuntimeError as error:
            errors.append(error)

    def work():
        x.add_(1)
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()

    try:
        capture(work, capture_error_mode=mode)
    except RuntimeError as error:
        errors.append(error)
    assert len(errors) == (2 if mode == "global" else 0)


def in_gaps(x):
    y = x.clone()
    y[::2].t().lgamma_()
    return y


ON_THE_CPU = {
    "two results": lambda x: torch.cummax(x.t(), 1),
    "in place, with gaps": in_gaps,
    "out": lambda x: torch.logcumsumexp(x, 0, out=x.new_empty(0)),
    "a CPU scalar": lambda x: torch.xlogy(x, torch.tensor(2.5)),
    "16 bits": lambda x: torch.fft.fft(x.half()).to(torch.complex64),
    "a conjugate": lambda x: torch.complex(x, x).conj().exp(),
    "a conversion": lambda x: x.to(torch.float8_e4m3fn).float(),
    "a divisor": lambda x: torch.gcd(x.long() + 6, x.long() + 9),
    "a known size": lambda x: x.repeat_interleave(
        torch.full((4,), 2, device="cuda"), 0, output_size=8
    ),
    "probabilities": lambda x: torch.multinomial(x, 3, replacement=True),
}


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", ON_THE_CPU)
def test_an_operator_that_falls_back_is_a_host_node(name):
    x, work = torch.empty(4, 8, device="cuda"), ON_THE_CPU[name]
    torch.vaccel.operator_counts(reset=True)
    graph, result = capture(lambda: work(x))
    assert torch.vaccel.operator_counts().cpu
    for seed in 1, 2:
        x.copy_(torch.rand(4, 8) * 4 + 1)
        torch.manual_seed(seed)
        graph.replay()
        torch.manual_seed(seed)
        torch.testing.assert_close(result, work(x), rtol=0, atol=0, check_stride=True)


def test_a_host_node_in_python_may_fail_its_replay():
    @torch.library.custom_op("test_graphs::positives", mutates_args=(), device_types="cpu")
    def positives(x: torch.Tensor) -> torch.Tensor:
        return x[x > 0]

    x = torch.full((4,), 2.0, device="cuda")
    graph, (y, drawn) = capture(lambda: (positives(x), draw()))
    graph.replay()
    torch.cuda.empty_cache()
    assert y.tolist() == [2] * 4
    # The failed replay's later nodes may be cancelled before or after the next replay starts.
    for seed in range(100):
        stream = torch.cuda.ExternalStream(new_stream())
        x[0] = -1
        torch.cuda.synchronize()
        with torch.cuda.stream(stream), pytest.raises(RuntimeError, match=r"positives.*size of"):
            graph.replay()
            stream.synchronize()
        torch.cuda.cudart().cudaStreamDestroy(stream.cuda_stream)
        x[0] = 1
        torch.manual_seed(seed)
        graph.replay()
        assert_same(drawn, draw(torch.Generator("cuda").manual_seed(seed)))


def new_stream():
    """A failure is final for a stream, so it must not be one of the pool's."""
    handle = ctypes.c_uint64()
    torch.cuda.cudart().cudaStreamCreate(ctypes.addressof(handle))
    return handle.value


def draw(generator=None):
    options = {"device": "cuda", "generator": generator}
    return torch.cat([torch.rand(5, **options), torch.randn(33, **options)])


def test_replays_and_eager_calls_draw_one_sequence():
    graph, y = capture(draw)
    streams, seen = [torch.cuda.Stream() for _ in range(2)], []
    for step in range(6):
        if step == 4:
            seen.append(draw())
            continue
        with torch.cuda.stream(streams[step % 2]):
            torch.cuda.current_stream().wait_stream(streams[1 - step % 2])
            graph.replay()
            seen.append(y.clone())
    state = torch.cuda.get_rng_state()
    torch.cuda.synchronize()
    torch.manual_seed(0)
    assert_same(seen, [draw() for _ in range(6)])
    assert_same(state, torch.cuda.get_rng_state())


def test_a_replay_draws_from_the_state_at_its_launch():
    (first, a), (second, b) = capture(draw), capture(draw)
    held = torch.cuda.Stream()
    with torch.cuda.stream(held), held.hold():
        first.replay()
        with torch.cuda.stream(torch.cuda.Stream()):
            second.replay()
        torch.manual_seed(5)
    after = draw()
    torch.cuda.synchronize()
    torch.manual_seed(0)
    assert_same([a, b], [draw(), draw()])
    torch.manual_seed(5)
    assert_same(after, draw())


def test_a_graph_switches_between_generator_states():
    generator = torch.cuda.default_generators[0]
    own, other = generator.graphsafe_get_state(), torch.Generator("cuda").manual_seed(9)
    twins = own.clone_state(), other.clone_state()
    graph = torch.cuda.CUDAGraph()
    graph.register_generator_state(other)
    with torch.cuda.graph(graph):
        generator.graphsafe_set_state(other)
        b = draw()
        generator.graphsafe_set_state(own)
        a = draw()
        with pytest.raises(RuntimeError, match="same as the original seed"):
            generator.manual_seed(1)
    for _ in range(2):
        graph.replay()
        assert_same([a, b], [draw(twin) for twin in twins])


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 16)
        self.block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.2, batch_first=True)
        self.head = nn.Sequential(nn.BatchNorm1d(16), nn.Dropout(0.3), nn.Linear(16, 3))

    def forward(self, tokens):
        return self.head(checkpoint(self.block, self.embed(tokens), use_reentrant=False).mean(1))


@pytest.mark.filterwarnings("ignore:This instance was constructed with capturable")
@pytest.mark.parametrize("options", [{}, {"fused": True}], ids=["foreach", "fused"])
def test_a_training_step_replays_to_the_eager_results(options):
    batches = [(torch.randint(10, (4, 5)).cuda(), torch.randint(3, (4,)).cuda()) for _ in range(4)]
    start = Network().cuda()

    def train(replays):
        model = copy.deepcopy(start)
        optimizer = torch.optim.AdamW(model.parameters(), 0.01, capturable=True, **options)
        tokens, labels = (part.clone() for part in batches[0])

        def step():
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(tokens), labels)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            return loss.detach()

        torch.manual_seed(1)
        losses = [step()]
        graph, loss = capture(step) if replays else (None, None)
        for batch in batches[1:]:
            torch._foreach_copy_([tokens, labels], batch)
            losses.append((graph.replay() or loss.clone()) if replays else step())
        return losses, model.state_dict()

    assert_same(train(replays=True), train(replays=False))


def test_an_optimizer_that_is_not_capturable_is_refused():
    weight = torch.ones(2, device="cuda", requires_grad=True)
    weight.grad = torch.ones_like(weight)
    optimizer = torch.optim.Adam([weight])
    with pytest.raises(RuntimeError, match="capturable is False"):
        capture(lambda: (weight.grad.add_(1), optimizer.step()))


@pytest.mark.slow
@torch.inference_mode()
def test_a_decode_step_with_a_static_cache_replays_to_the_eager_results():
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    model = transformers.LlamaForCausalLM(config).cuda().eval()
    prompt = torch.randint(64, (2, 5)).cuda()

    def generate(replays):
        cache = transformers.StaticCache(config=config, max_cache_len=16)
        token = model(prompt, past_key_values=cache).logits[:, -1:].argmax(-1)

        def step():
            logits = model(token, past_key_values=cache).logits
            token.copy_(logits.argmax(-1))
            return logits

        graph, logits = capture(step) if replays else (None, None)
        return [(graph.replay() or logits.clone()) if replays else step() for _ in range(6)]

    eager = generate(replays=False)
    assert not torch.equal(eager[-1], eager[-2])
    assert_same(generate(replays=True), eager)
