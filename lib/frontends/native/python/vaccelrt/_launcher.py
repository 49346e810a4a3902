# SPDX-License-Identifier: MIT
"""The launcher's side of lib/observers/common/launcher_protocol.h, for the pytest plug-in."""

import contextlib
import json
import os
import signal
import socket
import struct
import tempfile
import threading
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

_HEADER = b'{"log_errno":   0}\n'
_SETTINGS = b"VACCEL_CHECK", b"VACCEL_INJECT", b"VACCEL_SHUFFLE", b"VACCEL_TRACE"
_MAX_MESSAGE = 32768
_ANSWER_SECONDS = 10


def _status(process: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on; those of a zombie if it is gone."""
    try:
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return [b"Z", b"0"]


def is_running(process: int) -> bool:
    return _status(process)[0] != b"Z"


def _is_descendant(process: int) -> bool:
    while process and process != os.getpid():
        process = int(_status(process)[1])
    return bool(process)


class Log:
    """A file to which this process and its descendants append lines of JSON."""

    def __init__(self) -> None:
        self._file = tempfile.NamedTemporaryFile(prefix="vaccel-", buffering=0)  # noqa: SIM115
        self._file.write(_HEADER)
        self._unfinished = b""
        self._is_damaged = False
        self.path = self._file.name

    def _parse(self, lines: bytes) -> list[Entry]:
        entries = []
        for line in lines.splitlines():
            try:
                entries.append(json.loads(line))
            except ValueError:
                self._is_damaged = True
        return entries

    def read_new(self) -> list[Entry]:
        lines, _, self._unfinished = (self._unfinished + self._file.read()).rpartition(b"\n")
        return self._parse(lines)

    def read_counts(self) -> list[Entry]:
        """One entry for each process that used a device. They change in place."""
        lines = Path(self.path).read_bytes().rpartition(b"\n")[0]
        return [entry for entry in self._parse(lines) if "commands" in entry]

    def failure(self) -> str | None:
        """Why some lines are missing, if they are."""
        header = json.loads(os.pread(self._file.fileno(), len(_HEADER), 0))
        if error := header["log_errno"]:
            return f"a process could not write to {self.path}: {os.strerror(error)}"
        return "a line of the log was cut short" if self._is_damaged else None

    def close(self) -> None:
        self._file.close()


class Server:
    """Answers descendants that have lost the present settings, or run as another user."""

    def __init__(self, log: Log) -> None:
        self.refused: list[int] = []
        """The processes that were not allowed to take the settings."""
        self._log_path = os.fsencode(log.path)
        self._settings = b"".join(
            b"%s=%s\0" % item for item in os.environb.items() if item[0].startswith(_SETTINGS)
        )
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.settimeout(None)
        # A kernel without PID namespaces has no such file, and the library then looks under 0.
        ids = "/proc/self/ns/pid"
        namespace = os.stat(ids).st_ino if os.path.exists(ids) else 0
        try:
            self._listener.bind(f"\0vaccel-launcher-{namespace}-{os.getpid()}")
        except OSError:
            # A session that runs inside another, in one process, leaves this to the outer one.
            return
        self._listener.listen()
        threading.Thread(target=self._serve, name="vaccel", daemon=True).start()

    def _serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            with client, contextlib.suppress(OSError):
                self._answer(client)

    def _answer(self, client: socket.socket) -> None:
        credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        (process,) = struct.unpack_from("i", credentials)
        if not _is_descendant(process):
            return
        client.settimeout(_ANSWER_SECONDS)
        request = client.recv(_MAX_MESSAGE)
        if request == b"settings":
            client.send(self._settings)
        elif request == b"unchecked":
            self.refused.append(process)
        elif request == self._log_path:
            with open(request, "a+b") as log:
                socket.send_fds(client, [b""], [log.fileno()])

    def close(self) -> None:
        # This ends the thread's accept().
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
