# SPDX-License-Identifier: MIT
import asyncio
import errno
import functools
import os
import sys

import pytest

import vaccelrt as rt


def in_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


async def started(awaitable):
    """A task that has run up to its first wait."""

    async def wait():
        return await awaitable

    task = asyncio.create_task(wait())
    await asyncio.sleep(0)
    return task


async def cancel(task):
    assert task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def descriptors():
    return len(os.listdir("/proc/self/fd"))


@pytest.fixture
def lookups(small_models):
    with rt.InferenceSet(rt.Model(small_models / "lookup/lookup.onnx"), depth=2) as inferences:
        yield inferences


async def hanging(start):
    """A task that awaits start(), whose work hangs for a moment and then fails."""
    for _ in range(20):
        rt.inject(rt.Fault.HANG)
        task = await started(start())
        if not task.done():
            return task
        assert task.exception().errno == errno.ETIME
    pytest.fail("awaiting blocks the loop")


@in_a_loop
async def test_the_loop_runs_while_events_are_awaited():
    first, second = rt.Stream(), rt.Stream()
    with first.hold():
        held = first.record_event()
        tasks = [await started(held) for _ in range(2)]
        with second.hold():
            other = await started(second.record_event())
            assert not other.done()
        await other
        assert not any(task.done() for task in tasks)
    await asyncio.gather(*tasks, held, rt.Event())
    assert first.query()


@in_a_loop
async def test_an_await_keeps_its_record_and_raises_its_failure():
    with rt.Context() as context:
        stream = rt.Stream()
    stream.hold()
    event, again = stream.record_event(), stream.record_event()
    task = await started(event)
    event.record().close()
    context.close()
    for failing in task, again:
        with pytest.raises(rt.Error) as caught:
            await failing
        assert caught.value.errno == errno.ECANCELED


@in_a_loop
async def test_cancelled_awaits_of_an_event_use_nothing_up():
    stream, later = rt.Stream(), rt.Stream()
    with later.hold():
        with stream.hold():
            event = stream.record_event()
            await cancel(await started(event))
            before = descriptors()
            for _ in range(20):
                await cancel(await started(event))
            assert descriptors() <= before
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(event, 0.001)
            task = await started(event.record(later))
        await stream.record_event()
        assert not task.done()
    await task


@in_a_loop
async def test_an_inference_gives_its_own_result_whatever_its_id(lookups):
    first, second = lookups.submit([[0, 1]]), lookups.submit([[3, 2]])
    with await second, await first:
        assert await first is first
        assert (first.output().tolist(), second.output().tolist()) == ([10, 11], [13, 12])
    with lookups.acquire(0) as idle, pytest.raises(ValueError, match="not submitted"):
        await idle


@in_a_loop
async def test_a_failed_inference_raises_and_harms_no_other(lookups):
    bad, good = lookups.submit([[0, 99]]), lookups.submit([[3, 2]])
    with await good:
        assert good.output().tolist() == [13, 12]
    with pytest.raises(rt.Error) as caught, bad:
        await bad
    assert caught.value.errno == errno.ERANGE
    bad.release()
    assert lookups.acquire(0) != lookups.acquire(0)


@in_a_loop
async def test_an_inference_behind_a_hang_outlives_a_cancelled_await(lookups):
    hung = await hanging(lambda: lookups.submit([[0, 1]]))
    behind = lookups.submit([[3, 2]])
    await started(behind)
    for task in asyncio.all_tasks() - {asyncio.current_task(), hung}:
        await cancel(task)
    assert (await behind).output().tolist() == [13, 12]
    with pytest.raises(rt.Error, match="hung"):
        await hung


@in_a_loop
async def test_more_tasks_than_inferences_take_turns(lookups):
    indices = [0, 1, 99, 2, 3] * 4
    runs = (lookups.run_async([[index, 0]]) for index in indices)
    results = await asyncio.gather(*runs, return_exceptions=True)
    values = [each.errno if isinstance(each, OSError) else each["value"][0] for each in results]
    assert values == [10, 11, errno.ERANGE, 12, 13] * 4


@in_a_loop
async def test_a_cancelled_run_gives_its_inference_back(lookups):
    with lookups.acquire():
        await cancel(await hanging(lambda: lookups.run_async([[0, 1]])))
        assert (await lookups.run_async([[3, 2]]))["value"].tolist() == [13, 12]


@in_a_loop
async def test_closing_a_set_ends_the_runs_that_wait_for_it(lookups):
    lookups.acquire(), lookups.acquire()
    tasks = [await started(lookups.run_async([[0, 1]])) for _ in range(3)]
    await cancel(tasks.pop(0))
    lookups.close()
    for task in tasks:
        with pytest.raises(rt.Error) as caught:
            await task
        assert caught.value.errno == errno.EBADF


@in_a_loop
async def test_work_in_a_batch_can_be_awaited():
    x = rt.full(2, 2.0, pinned=True)
    with rt.batch():
        rt.ops.add(x, 1, out=x)
        await rt.Event().record()
    assert x.numpy().tolist() == [3, 3]


RACE = """
import asyncio, vaccelrt as rt
async def main():
    for gives_up in False, True:
        x = rt.full(2, 2.0, pinned=True)
        with rt.current_stream().hold():
            rt.ops.add(x, 1, out=x)
            task = asyncio.ensure_future(rt.Event().record())
            await asyncio.sleep(0)
        if gives_up:
            task.cancel()
            await asyncio.sleep(0.05)
        else:
            await task
        x.numpy().tolist()
        print(rt._ffi.out(rt._ffi.lib.vaccel_check_flush))
asyncio.run(main())
"""


def test_for_the_checker_only_a_finished_await_orders_the_host(vaccel):
    done = vaccel("check", "--", sys.executable, "-c", RACE)
    assert done.stdout.split() == ["0", "1"], done.stderr


def test_implicit_synchronisation_takes_the_module(dmabuf):
    if rt.device_info().backend == "embedded":
        with pytest.raises(rt.Unsupported, match="kernel module"):
            rt.import_dmabuf(dmabuf, 4, implicit_sync=True)
        return
    own = rt.empty(4, exportable=True, implicit_sync=True)
    for tensor in own, rt.import_dmabuf(dmabuf, 4, implicit_sync=True):
        with rt.current_stream().hold(), pytest.raises(rt.Error, match="bounded time"):
            rt.ops.add(tensor, 1, out=tensor)
