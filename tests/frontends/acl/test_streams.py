# SPDX-License-Identifier: MIT
"""Streams, events and devices. A gate of the runtime's keeps work unfinished."""

import threading

import numpy as np
import pytest

import acl
import vaccelrt

INVALID, STREAM_TIMEOUT, EVENT_TIMEOUT = 100000, 507046, 507047
EVENT_NOT_COMPLETE = 507006
TIME_LINE = 8


def hold(stream):
    return vaccelrt.Stream.from_handle(stream).hold()


def test_queries_and_timed_waits_see_unfinished_work(card):
    event, other = card.value(acl.rt.create_event()), card.value(acl.rt.create_stream())

    def states():
        queries = acl.rt.query_event(event), acl.rt.query_event_status(event)
        return [card.value(pair) for pair in (*queries, acl.rt.stream_query(other))]

    with hold(card.stream):
        card.ok(acl.rt.record_event(event, card.stream) or acl.rt.stream_wait_event(other, event))
        assert states() == [1, 0, 1]
        assert acl.rt.synchronize_stream_with_timeout(other, 1) == STREAM_TIMEOUT
        assert acl.rt.synchronize_device_with_timeout(1) == STREAM_TIMEOUT
        assert acl.rt.synchronize_event_with_timeout(event, 1) == EVENT_TIMEOUT
    card.ok(acl.rt.synchronize_event(event) or acl.rt.synchronize_device())
    assert states() == [0, 1, 0]
    card.ok(acl.rt.reset_event(event, card.stream))
    assert states() == [1, 0, 0]
    assert (acl.rt.destroy_event(event), acl.rt.destroy_event(event)) == (0, 107000)


def test_not_yet_leaves_the_recent_error_alone(card):
    event = card.value(acl.rt.create_event_with_flag(TIME_LINE))
    with hold(card.stream):
        card.ok(acl.rt.record_event(event, card.stream))
        assert acl.rt.set_device(99) != 0
        assert card.value(acl.rt.query_event(event)) == 1
        assert card.value(acl.rt.query_event_status(event)) == 0
        assert card.value(acl.rt.stream_query(card.stream)) == 1
        assert acl.rt.event_elapsed_time(event, event)[1] == EVENT_NOT_COMPLETE
        assert acl.get_recent_err_msg().startswith("aclrtSetDevice: ")


@pytest.mark.parametrize(
    "create", [acl.rt.create_event_with_flag, acl.rt.create_event_ex_with_flag]
)
def test_only_events_with_the_flag_are_timed(card, create):
    start, end, untimed = events = [card.value(create(flag)) for flag in (TIME_LINE, TIME_LINE, 1)]
    for event in events:
        card.ok(acl.rt.record_event(event, card.stream) or acl.rt.synchronize_event(event))
    assert card.value(acl.rt.event_elapsed_time(start, end)) > 0
    assert acl.rt.event_elapsed_time(start, untimed)[1] != 0
    assert create(1 << 20) == (0, INVALID)


def test_a_configured_stream_copies_rows_and_is_destroyed_with_no_wait(card):
    assert acl.rt.create_stream_with_config(8, 0) == (0, INVALID)
    stream = card.value(acl.rt.create_stream_with_config(7, 1))
    source, target = card.upload(np.arange(6, dtype="u1")), card.upload(np.zeros(4, "u1"))
    to, start = map(acl.get_data_buffer_addr, (target, source))
    with hold(stream):
        card.ok(acl.rt.memcpy2d_async(to, 2, start, 3, 2, 2, 3, stream))
        card.ok(acl.rt.destroy_stream_force(stream))
        assert acl.rt.stream_query(stream)[1] == 107000
    card.ok(acl.rt.synchronize_device())
    assert card.download(target, np.zeros(4, "u1")).tolist() == [0, 1, 3, 4]


def test_the_main_thread_may_process_reports_of_the_default_stream(card):
    default, seen = card.value(acl.rt.ctx_get_current_default_stream()), []
    assert default == vaccelrt.default_stream().handle
    card.ok(acl.rt.subscribe_report(threading.get_ident(), default))
    card.ok(acl.rt.launch_callback(seen.append, "data", 1, 0))
    assert (acl.rt.process_report(-1), seen) == (0, ["data"])
    assert acl.rt.process_report(1) == 507012


def test_a_forced_reset_ends_every_use_of_a_device(card):
    assert acl.rt.get_device_count() == (vaccelrt.device_count(), 0)
    assert (acl.rt.set_device(0), acl.rt.get_device()) == (0, (0, 0))
    card.ok(acl.rt.reset_device_force(0))
    assert acl.rt.get_device()[1] == 107002


def test_a_peer_is_another_device(card):
    """test_settings.py has a second device."""
    assert acl.rt.device_can_access_peer(0, 0)[1] == INVALID
    assert acl.rt.device_enable_peer_access(0, 0) == 0
    assert acl.rt.device_disable_peer_access(0) == INVALID
    assert acl.rt.device_enable_peer_access(99, 0) == 107001


def test_wait_status_follows_the_streams_that_wait(card):
    event, other = card.value(acl.rt.create_event()), card.value(acl.rt.create_stream())
    card.ok(acl.rt.record_event(event, card.stream) or acl.rt.synchronize_event(event))
    assert acl.rt.query_event_wait_status(event) == (0, 0)
    with hold(other):
        card.ok(acl.rt.stream_wait_event(other, event) or acl.rt.stream_wait_event(0, event))
        card.ok(acl.rt.synchronize_stream(0))
        assert acl.rt.query_event_wait_status(event) == (1, 0)
    card.ok(acl.rt.destroy_stream(other))
    assert acl.rt.query_event_wait_status(event) == (0, 0)
    card.ok(acl.rt.destroy_event(event))
    assert acl.rt.query_event_wait_status(event)[1] == 107000
