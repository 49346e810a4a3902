# SPDX-License-Identifier: MIT
"""One run of QEMU. init and guest/session are the other end, and describe the control port.

An emulated boot is slow, so it is done once: runs start from a snapshot of the booted machine.
"""

import contextlib
import hashlib
import json
import os
import re
import selectors
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO

import host
from kernels import Kernel

# The first line of a warning, an oops, a hang, or a report from one of the debug kernel's checkers.
TROUBLE = re.compile(
    r"^.*(WARNING:|BUG:|kernel BUG|Oops|general protection fault[,:]|Kernel panic|UBSAN:"
    r"|blocked for more than|detected stall|DMA-API: .*device driver|unreferenced object).*$",
    re.MULTILINE,
)
PORTS = ("stdin", "stdout", "stderr", "control")
BOOT_SECONDS = 600
SNAPSHOTS_KEPT = 4  # for each kernel, beside the newest

KERNEL_ARGUMENTS = [
    *("quiet", "panic=-1", "oops=panic", "printk.devkmsg=on"),
    # What is slow to emulate and of no use here. Memory is left dirty, for tests to notice.
    *("mitigations=off", "nokaslr", "cryptomgr.notests", "init_on_alloc=0", "audit=0"),
    # Interpreting ACPI's interrupt routing takes the debug kernel minutes, and virtio uses MSI.
    "pci=noacpi",
    # A busy host must not look like broken timers.
    *("tsc=reliable", "no_timer_check"),
]


@dataclass
class Machine:
    kernel: Kernel
    initramfs: bytes  # what every run shares
    session: bytes  # the files of this run
    root: Path
    directory: Path
    memory: int
    cpus: int
    kvm: bool
    parallel: bool
    verbose: bool
    timeout: float | None

    @property
    def qemu(self) -> str:
        if self.kernel.arch == "amd64":
            return host.need("qemu-system-x86_64", "qemu-system-x86")
        return host.need("qemu-system-aarch64", "qemu-system-arm")

    @property
    def snapshot(self) -> Path:
        """Named for all that goes into it."""
        files = [Path(self.qemu), self.kernel.image, Path(__file__)]
        key = hashlib.sha256(self.initramfs)
        for file in files:
            key.update(hashlib.sha256(file.read_bytes()).digest())
        name = f"{self.memory}-{self.cpus}-{key.hexdigest()[:16]}.state"
        return host.CACHE / "snapshots" / self.kernel.name / name

    def command(self, initramfs: int, channels: dict[str, int]) -> list[str]:
        if self.kernel.arch == "amd64":
            board, cpu, console = "pc", "max,la57=off", "ttyS0"
        else:
            board, cpu, console = "virt", "cortex-a72", "ttyAMA0"
        # With a thread for each CPU, QEMU can keep its translation of code that another CPU has
        # just patched. The kernel then dies of a stale int3, as when a tracepoint is switched.
        emulator = f"tcg,thread={'multi' if self.parallel else 'single'}"
        accelerator, cpu = ("kvm", "host") if self.kvm else (emulator, cpu)
        command = [
            *(host.need("setpriv", "util-linux"), "--pdeathsig", "KILL", self.qemu),
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
            *("-machine", board, "-m", str(self.memory), "-smp", str(self.cpus)),
            *("-accel", accelerator, "-cpu", cpu),
            *("-kernel", str(self.kernel.image), "-initrd", f"/dev/fd/{initramfs}"),
            *("-append", " ".join([f"console={console}", *KERNEL_ARGUMENTS])),
            # Without this, a machine that was saved while stopped is restored stopped.
            *("-global", "migration.store-global-state=off"),
            *("-mon", "chardev=monitor,mode=control"),
            *("-serial", "chardev:console", "-device", "virtio-serial-pci,max_ports=5"),
        ]
        for name, descriptor in channels.items():
            command += ["-chardev", f"socket,id={name},fd={descriptor}"]
        for number, name in enumerate(PORTS, 1):
            command += ["-device", f"virtserialport,chardev={name},nr={number}"]
        for tag, path, readonly in ("root", self.root, "on"), ("work", self.directory, "off"):
            share = f"local,id={tag},path={str(path).replace(',', ',,')},readonly={readonly}"
            command += ["-fsdev", f"{share},security_model=none,multidevs=remap"]
            command += ["-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]
        return command


@dataclass
class Outcome:
    booted: bool = False
    started: bool = False
    timed_out: bool = False
    status: int | None = None
    failures: list[str] = field(default_factory=list)
    console: str = ""  # with QEMU's own messages


def _in_background(send: Callable[..., None], *arguments: object) -> None:
    """The guest may never read what is sent, and may go away meanwhile."""

    def run() -> None:
        with contextlib.suppress(OSError):
            send(*arguments)

    threading.Thread(target=run, daemon=True).start()


def _feed(port: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 1 << 16):
            port.sendall(data)
    port.shutdown(socket.SHUT_WR)


class _Relay:
    """Carries the command's input and output, and follows the guest's progress."""

    def __init__(self, machine: Machine, channels: dict[str, socket.socket]) -> None:
        self.machine = machine
        self.channels = channels
        self.outcome = Outcome()
        self.deadline: float | None = time.monotonic() + BOOT_SECONDS
        self.control = b""
        self.unread = {"stdout": 0, "stderr": 0}
        self.selector = selectors.DefaultSelector()
        for name in channels.keys() - {"stdin", "monitor"}:
            self.selector.register(channels[name], selectors.EVENT_READ, name)

    def finished(self) -> bool:
        return self.outcome.status is not None and max(self.unread.values()) <= 0

    def until(self, done: Callable[[], bool]) -> None:
        """Or until QEMU has gone, or the time is up."""
        while self.selector.get_map() and not done():
            left = self.deadline and self.deadline - time.monotonic()
            if left is not None and left <= 0:
                self.outcome.timed_out = True
                return
            self.receive(left)

    def until_closed(self) -> None:
        while self.selector.get_map():
            self.receive(None)

    def receive(self, timeout: float | None) -> None:
        for key, _ in self.selector.select(timeout):
            data = b""
            with contextlib.suppress(ConnectionResetError):
                data = self.channels[key.data].recv(1 << 16)
            if not data:
                self.selector.unregister(key.fileobj)
            elif key.data == "console":
                text = data.decode(errors="replace").replace("\r", "")
                self.outcome.console += text
                if self.machine.verbose:
                    print(text, end="", file=sys.stderr, flush=True)
            elif key.data == "control":
                *lines, self.control = (self.control + data).split(b"\n")
                for line in lines:
                    self.obey(line.decode(errors="replace"))
            else:
                self.unread[key.data] -= len(data)
                stream = getattr(sys, key.data).buffer
                stream.write(data)
                stream.flush()

    def obey(self, line: str) -> None:
        match line.split():
            case ["booted"]:
                self.outcome.booted = True
            case ["started"]:
                self.outcome.started = True
                self.deadline = self.machine.timeout and time.monotonic() + self.machine.timeout
                _in_background(_feed, self.channels["stdin"])
            case ["exit", status, stdout, stderr]:
                self.outcome.status = int(status)
                self.unread["stdout"] += int(stdout)
                self.unread["stderr"] += int(stderr)
            case _:
                self.outcome.failures.append(line.removeprefix("failed "))


@contextlib.contextmanager
def _running(machine: Machine, *saved: int) -> Iterator[_Relay]:
    """QEMU, booting afresh or from the descriptor of a snapshot."""
    ours, theirs = {}, {}
    for name in (*PORTS, "console", "monitor"):
        ours[name], end = socket.socketpair()
        theirs[name] = end.detach()
    with open(os.memfd_create("initramfs"), "wb") as initramfs:
        initramfs.write(machine.initramfs)
        initramfs.flush()
        qemu = subprocess.Popen(
            machine.command(initramfs.fileno(), theirs)
            + [word for descriptor in saved for word in ("-incoming", f"fd:{descriptor}")],
            stdin=subprocess.DEVNULL,
            stdout=theirs["console"],
            stderr=subprocess.STDOUT,
            pass_fds=[initramfs.fileno(), *theirs.values(), *saved],
        )
    for descriptor in theirs.values():
        os.close(descriptor)

    relay = _Relay(machine, ours)
    try:
        yield relay
    finally:
        qemu.kill()
        qemu.wait()
    relay.until_closed()


def _ask(monitor: TextIO, command: str, **arguments: object) -> Any:
    print(json.dumps({"execute": command, "arguments": arguments}), file=monitor, flush=True)
    for line in monitor:
        reply = json.loads(line)
        if "return" in reply:
            return reply["return"]
        if "error" in reply:
            raise host.VmError(f"QEMU refused {command}: {reply['error']['desc']}")
    raise host.VmError(f"QEMU stopped during {command}")


def _save(relay: _Relay, snapshot: Path) -> None:
    draft = snapshot.with_suffix(".draft")
    monitor = relay.channels["monitor"].makefile("rw")
    _ask(monitor, "qmp_capabilities")
    _ask(monitor, "stop")
    _ask(monitor, "migrate-set-parameters", **{"max-bandwidth": 1 << 40})
    with draft.open("wb") as file:
        socket.send_fds(relay.channels["monitor"], [b" "], [file.fileno()])
    _ask(monitor, "getfd", fdname="draft")
    _ask(monitor, "migrate", uri="fd:draft")
    while (progress := _ask(monitor, "query-migrate"))["status"] != "completed":
        if progress["status"] == "failed":
            raise host.VmError(f"cannot write {draft}: {progress.get('error-desc')}")
        time.sleep(0.05)
    draft.rename(snapshot)


def _make_snapshot(machine: Machine, snapshot: Path) -> Outcome:
    for old in sorted(snapshot.parent.glob("*.state"), key=os.path.getmtime)[:-SNAPSHOTS_KEPT]:
        old.unlink(missing_ok=True)
    # The kernel patches itself all through its boot.
    with _running(replace(machine, parallel=False)) as relay:
        relay.until(lambda: relay.outcome.booted)
        if relay.outcome.booted and not TROUBLE.search(relay.outcome.console):
            _save(relay, snapshot)
    return relay.outcome


def _run_session(machine: Machine, *saved: int) -> Outcome:
    with _running(machine, *saved) as relay:
        header = b"%d %d\n" % (time.time() + 1, len(machine.session))
        _in_background(relay.channels["control"].sendall, header + machine.session)
        relay.until(relay.finished)
    return relay.outcome


def run(machine: Machine) -> Outcome:
    if machine.kvm:
        return _run_session(machine)
    snapshot = machine.snapshot
    with host.locked(snapshot.parent):
        if not snapshot.exists():
            outcome = _make_snapshot(machine, snapshot)
            if not snapshot.exists():
                return outcome
        snapshot.touch()
        saved = snapshot.open("rb")
    with saved:
        return _run_session(machine, saved.fileno())
