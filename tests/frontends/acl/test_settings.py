# SPDX-License-Identifier: MIT
"""acl.json, and the environment variables that ACL reads."""

import os
import subprocess
import sys

import pytest

import acl

VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"


@pytest.mark.parametrize(
    ("data", "code"),
    [
        ("{}".encode("utf-8-sig"), 0),
        ('{\r\n"note": "é"\r\n}\r\n'.encode("utf-8-sig"), 0),
        ("".encode("utf-8-sig"), 0),
        (b"\r\n", 0),
        ("{".encode("utf-8-sig"), 100006),
        ("{}".encode("utf-16"), 100006),
        ("{}".encode("utf-16-be"), 100006),
        (b"{}\0junk", 100006),
        (b"\xef\xbb", 100006),
    ],
)
def test_a_configuration_is_json_in_utf8(tmp_path, data, code):
    (tmp_path / "acl.json").write_bytes(data)
    assert acl.init(tmp_path / "acl.json") == code
    if code:
        assert "acl.json:1: not JSON in UTF-8" in acl.get_recent_err_msg()
    else:
        assert acl.finalize() == 0


def test_a_configuration_with_a_byte_order_mark_is_really_read(tmp_path, capfd):
    (tmp_path / "acl.json").write_text('{"dump": {}}', "utf-8-sig")
    assert acl.init(tmp_path / "acl.json") == acl.finalize() == 0
    assert '"dump" is not offered' in capfd.readouterr().err


def test_a_directory_is_no_configuration(tmp_path):
    assert acl.init(tmp_path) == 100003
    assert "Is a directory" in acl.get_recent_err_msg()


def test_the_log_shows_text_as_it_is_with_its_place(capfd, monkeypatch):
    monkeypatch.delenv("ASCEND_SLOG_PRINT_TO_STDOUT", raising=False)
    acl.app_log(3, "unseen")
    monkeypatch.setenv("ASCEND_SLOG_PRINT_TO_STDOUT", "1")
    line = sys._getframe().f_lineno + 1
    acl.app_log(1, "100%s of %n this is téxt")
    place = f"{__file__}:{line} test_the_log_shows_text_as_it_is_with_its_place"
    assert capfd.readouterr().out == f"[INFO] APP: {place}: 100%s of %n this is téxt\n"


def run_on_four_devices(source):
    environment = os.environ | {"VACCEL_BACKEND": "embedded", "VACCEL_DEVICES": "4"}
    environment.pop(VISIBLE, None)
    command = sys.executable, "-c", f"import acl, os, vaccelrt\nif True:{source}"
    return subprocess.check_output(command, env=environment, text=True)


def test_visible_devices_are_counted_up_to_the_first_that_is_missing():
    counts = {"0,1,2,3": 4, "2": 1, " 1, 3,": 2, "1,7": 1, "1,-1,2": 1, "99": 0, "": 0}
    refused = "1,0", "1,1", "one", "0;1"
    output = run_on_four_devices(f"""
        for os.environ["{VISIBLE}"] in {[*counts, *refused]}:
            print(*acl.rt.get_device_count())
        acl.init()
        print(acl.rt.set_device(0), acl.get_recent_err_msg())
    """)
    *results, last = output.splitlines()
    assert results == [f"{count} 0" for count in counts.values()] + ["0 207004"] * len(refused)
    assert last.startswith(f"207004 aclrtSetDevice: {VISIBLE} must be")


def test_every_call_numbers_the_visible_devices():
    output = run_on_four_devices(f"""
        rt = acl.rt
        os.environ["{VISIBLE}"] = "1,3"
        acl.init()
        os.environ["{VISIBLE}"] = "0"
        assert rt.get_device_count() == (2, 0)
        memory = []
        for id, device in enumerate([1, 3]):
            assert rt.set_device(id) == 0
            assert (rt.get_device(), vaccelrt.current_device()) == ((id, 0), device)
            memory.append(rt.malloc(8, 0)[0])

        assert rt.set_device(2) == rt.create_context(2)[1] == 107001
        assert rt.reset_device(3) == rt.reset_device_force(3) == 107001
        assert rt.device_can_access_peer(0, 3)[1] == rt.device_can_access_peer(3, 0)[1] == 107001
        assert rt.device_enable_peer_access(3, 0) == rt.device_disable_peer_access(3) == 107001
        print(acl.get_recent_err_msg())

        assert rt.device_can_access_peer(0, 1) == (1, 0)
        assert rt.device_disable_peer_access(1) == 100000
        assert rt.device_enable_peer_access(0, 0) == rt.memcpy(memory[0], 8, memory[1], 8, 3) == 0
        assert rt.device_disable_peer_access(0) == 0
        assert rt.memcpy(memory[0], 8, memory[1], 8, 3) == 207000
        print(acl.get_recent_err_msg())

        assert rt.create_context(0)[1] == 0
        assert (rt.get_device(), vaccelrt.current_device()) == ((0, 0), 1)
        assert rt.reset_device(1) == 0
        assert rt.free(memory[1]) != 0 and rt.free(memory[0]) == 0
        vaccelrt.set_device(2)
        assert rt.get_device()[1] == 107001
    """)
    assert f"there is no device 3, of 2 that {VISIBLE} leaves" in output
    assert "a copy from device 1 to 0 needs" in output
