# SPDX-License-Identifier: MIT
"""The checker reports what users get wrong with graphs, and nothing in their correct forms."""

import json
import sys

import pytest

# Each case runs twice: as it should be written, and with its mistake, whose finding names the line
# that is marked with its kind.
PROGRAM = """
import sys, torch
from torch import nn

def capture(work, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        result = work()
    return graph, result

def ones():
    return torch.ones(256, device="cuda")

def freed_input(wrong):
    inputs = [ones()]
    graph, y = capture(lambda: inputs[0] + 1)
    if wrong:
        inputs.clear()
    graph.replay()  # stale-address

def rebound_input(wrong):
    x = ones()
    graph, y = capture(lambda: x + 1)
    x = x * 2 if wrong else x.mul_(2)
    graph.replay()  # stale-address

def dead_pinned_source(wrong):
    sources = [torch.ones(256).pin_memory()]
    graph, y = capture(lambda: sources[0].to("cuda", non_blocking=True))
    if wrong:
        sources.clear()
    graph.replay()  # stale-address
    torch.cuda.synchronize()

def source_changed_in_the_capture(wrong):
    sources = [torch.ones(256).pin_memory() for _ in range(2)]
    def work():
        first = sources[0].to("cuda", non_blocking=True)  # changed-source
        return first + sources[not wrong].fill_(2).to("cuda", non_blocking=True)
    graph, y = capture(work)
    graph.replay()
    torch.cuda.synchronize()

def source_changed_under_a_replay(wrong):
    source = torch.ones(256).pin_memory()
    graph, y = capture(lambda: source.to("cuda", non_blocking=True))
    graph.replay()
    if not wrong:
        torch.cuda.synchronize()
    source.fill_(2)  # host-race
    torch.cuda.synchronize()

def pool_out_of_order(wrong):
    x = ones()
    first, y = capture(lambda: x * 2)
    second, z = capture(lambda: y + 1, pool=first.pool())
    for graph in (second, first) if wrong else (first, second):
        graph.replay()  # replay-order

def output_in_anothers_temporary(wrong):
    x = ones()
    first, y = capture(lambda: (x * 2 + 1).sum())
    second, z = capture(lambda: x * 3, pool=first.pool())
    for graph in (second, first) if wrong else (first, second):
        graph.replay()
    z.sum()  # overwritten-output

def pool_on_two_streams(wrong):
    x, side = ones(), torch.cuda.Stream()
    first, y = capture(lambda: (x * 2 + 1).sum())
    second, z = capture(lambda: (x * 3 + 1).sum(), pool=first.pool())
    first.replay()
    if not wrong:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        second.replay()  # race
    torch.cuda.synchronize()

def output_of_the_call_before(wrong):
    double = torch.cuda.make_graphed_callables(lambda x: x * 2, (ones(),))
    first = double(ones())
    first = first if wrong else first.clone()
    second = double(ones() + 1)
    first[:8] + second[:8]  # overwritten-output

def backward_of_the_call_before(wrong):
    layer = nn.Sequential(nn.Linear(256, 4), nn.Tanh()).cuda()
    torch.cuda.make_graphed_callables(layer, (ones(),))
    loss = layer(ones()).sum()  # overwritten-output
    if wrong:
        layer(ones() + 1)
    loss.backward()

def race_inside_a_graph(wrong):
    x, side = ones(), torch.cuda.Stream()
    def work():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            x.add_(1)
        if not wrong:
            torch.cuda.current_stream().wait_stream(side)
        x.lgamma_()  # race
        torch.cuda.current_stream().wait_stream(side)
    capture(work)[0].replay()

def training(wrong):
    model = nn.Sequential(nn.Linear(256, 8), nn.Dropout(), nn.Linear(8, 8), nn.Dropout()).cuda()
    optimizer, x = torch.optim.Adam(model.parameters(), capturable=True), ones()
    def step():
        optimizer.zero_grad()
        loss = model(x).sum()
        loss.backward()
        optimizer.step()
        return loss.detach()
    step()
    graph, loss = capture(step)
    for _ in range(3):
        x.normal_()
        graph.replay()
    if wrong:
        optimizer.state.clear()
    graph.replay()  # stale-address
    loss.item()

def correct(case):
    case(False)

def mistaken(case):
    case(True)

for form in correct, mistaken:
    for name in sys.argv[1:]:
        form(globals()[name])
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
"""
CASES = {
    case.partition("(")[0]: case
    for case in PROGRAM.split("\ndef ")
    if case.partition("\n")[0].endswith("(wrong):")
}


@pytest.fixture(scope="module")
def findings(vaccel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    (folder / "main.py").write_text(PROGRAM)
    command = "--cuda", "--json", "report.json", "--", sys.executable, "main.py", *CASES
    done = vaccel("check", *command, cwd=folder)
    report = json.loads((folder / "report.json").read_text())
    assert report["program_status"] == 0, done.stderr
    return report["findings"]


def frames(finding):
    sites = [
        site for each in finding["accesses"] for site in (each, each.get("replay"), each["forward"])
    ]
    return [frame for site in sites if site for frame in site["stack"]]


def under(function, findings):
    return [each for each in findings if any(f["function"] == function for f in frames(each))]


def test_correct_use_is_not_accused(findings):
    assert under("correct", findings) == []


@pytest.mark.parametrize("case", CASES)
def test_a_mistake_is_reported_at_its_line(findings, case):
    before, _, after = CASES[case].partition("  # ")
    line = PROGRAM[: PROGRAM.index(before) + len(before)].count("\n") + 1
    found = under(case, findings)
    assert after.split()[0] in {
        each["kind"] for each in found if any(frame["line"] == line for frame in frames(each))
    }, found
