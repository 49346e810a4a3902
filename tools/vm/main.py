# SPDX-License-Identifier: MIT
"""Run COMMAND in a virtual machine that has vaccel.ko loaded.

The guest sees the host's files read-only, and the working directory writable. The command gets
this environment and this input, and its output and exit status come back as they are. The status
is 124 after a timeout, and 125 if the machine failed or its kernel reported trouble.
"""

import argparse
import os
import shlex
import signal
import sys
from pathlib import Path

import host
import initramfs
import kernels
import machine
import modules
from host import VmError

EXIT_TIMEOUT, EXIT_FAILED, EXIT_NOT_FOUND = 124, 125, 127
GUEST = "/run/vaccel"
NOBODY = 65534
BOOT_MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"]
# Emulated arithmetic is several hundred times slower, and must not be taken for a hang.
EMULATED_HANG_MS = 3_600_000


def positive(text: str) -> int:
    if int(text) <= 0:
        raise ValueError
    return int(text)


def parameter(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return text


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="vaccel vm", usage="%(prog)s [OPTION...] -- COMMAND [ARGUMENT...]", description=__doc__
    )
    add = parser.add_argument
    add(
        "--kernel",
        default="6.12",
        help=f"{', '.join(kernels.NAMES)}, or your own build tree or image; default: %(default)s",
    )
    add("--headers", type=Path, metavar="DIR", help="those of your image, unless installed with it")
    add("--user", action="store_true", help="run as an ordinary user, not as the guest's root")
    add("--memory", type=positive, default=2048, metavar="MIB", help="default: %(default)s")
    add("--cpus", type=positive, default=2, metavar="N", help="default: %(default)s")
    add("--timeout", type=positive, metavar="SECONDS", help="the command's limit; default: none")
    add(
        "-p",
        "--parameter",
        type=parameter,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of vaccel.ko, such as devices=4",
    )
    add("--no-load", action="store_true", help="leave $VACCEL_MODULE for the command to load")
    add("--no-module", action="store_true", help="neither build nor load vaccel.ko")
    add("--module", type=Path, metavar="FILE", help="use this vaccel.ko rather than build one")
    add("--modprobe", action="append", default=[], metavar="NAME", help="also load this module")
    add(
        "--build-module",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="also build and load the module whose source and Kbuild are here",
    )
    add("--root", type=Path, default=Path("/"), metavar="DIR", help="the guest's root directory")
    add("--writable", action="store_true", help="let the guest change its root, in memory only")
    add("--arch", choices=host.TRIPLETS, default=host.ARCH, help="default: %(default)s")
    add("--kvm", action="store_true", help="use hardware virtualisation, not emulation")
    add("--parallel", action="store_true", help="emulate the CPUs at once, not in turns")
    add("-v", "--verbose", action="store_true", help="show the kernel's messages")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("no command was given")
    if not options.root.is_dir():
        parser.error(f"{options.root} is not a directory")
    if Path.cwd() == Path("/"):
        parser.error("the working directory is writable in the guest, so it cannot be /")
    return options


def find_program(name: str, root: Path) -> str:
    """Search PATH here: in the guest, busybox would put its own applets first."""
    if "/" in name:
        return name
    for directory in os.get_exec_path():
        path = Path(directory, name).absolute()
        outside = root / path.relative_to("/")
        if outside.is_symlink() or (outside.is_file() and os.access(outside, os.X_OK)):
            return str(path)
    host.say(f"{name}: command not found")
    sys.exit(EXIT_NOT_FOUND)


def command_script(options: argparse.Namespace) -> str:
    # As it was given: in the C locale, Python adds LC_CTYPE to os.environ.
    given = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    environment = [entry for entry in given if "=" in entry and not entry.startswith("TMPDIR=")]
    if not options.no_module:
        environment.append(f"VACCEL_MODULE={GUEST}/vaccel.ko")
    words = [
        *([f"{GUEST}/as-user"] if options.user else []),
        *(f"{GUEST}/busybox", "env", "-i", "--", *environment),
        *(f"{GUEST}/busybox", "setsid", *options.command),
    ]
    return f"""#!{GUEST}/busybox sh
        cd {shlex.quote(os.getcwd())} || exit {EXIT_FAILED}
        chmod 666 /dev/stdin
        ulimit -n 1048576
        exec {shlex.join(words)}
    """


def private_directories(options: argparse.Namespace) -> list[str]:
    """Those of root's, such as its home, that would keep the guest's user from the command."""
    if os.getuid():
        return []
    paths = [Path.cwd(), Path.home() / "any", Path(options.command[0]).resolve()]
    parents = {parent for path in paths for parent in path.parents}
    return sorted(str(path) for path in parents if path.is_dir() and not path.stat().st_mode & 1)


def boot_files(options: argparse.Namespace, kernel: kernels.Kernel) -> dict[str, bytes]:
    optional = ["configfs"] if kernel.can_load("configfs") else []
    needed = kernel.read_modules(BOOT_MODULES + optional + options.modprobe)
    return {
        "init": (host.HERE / "init").read_bytes(),
        f"{GUEST[1:]}/busybox": host.static_busybox(kernel.arch).read_bytes(),
        **{f"modules/{n:02}-{name}.ko": needed[name] for n, name in enumerate(needed)},
    }


def session_files(options: argparse.Namespace, kernel: kernels.Kernel) -> dict[str, bytes]:
    raised = [] if options.kvm else [f"hang_ms={EMULATED_HANG_MS}"]
    settings = {
        "directory": os.getcwd(),
        "parameters": shlex.join(raised + options.parameter),
        "uid": str(os.getuid() or Path.cwd().stat().st_uid or NOBODY),
        "gid": str(os.getgid() or Path.cwd().stat().st_gid or NOBODY),
        "private_directories": shlex.join(private_directories(options)),
        "load": "" if options.no_load or options.no_module else "yes",
        "writable": "yes" if options.writable else "",
    }
    ours = {script.name: script.read_bytes() for script in (host.HERE / "guest").iterdir()}
    ours["command"] = os.fsencode(command_script(options))
    ours["settings"] = os.fsencode("".join(f"{k}={shlex.quote(v)}\n" for k, v in settings.items()))
    if not options.no_module:
        ours["vaccel.ko"] = (options.module or modules.build_vaccel(kernel)).read_bytes()
    others = [path for top in options.build_module for path in modules.build_other(kernel, top)]
    ours |= {f"modules/{n:02}-{path.name}": path.read_bytes() for n, path in enumerate(others)}
    return {f"{GUEST[1:]}/{name}": data for name, data in ours.items()}


def verdict(outcome: machine.Outcome, options: argparse.Namespace) -> int:
    trouble = machine.TROUBLE.search(outcome.console)
    failures = list(outcome.failures)
    if trouble:
        failures.append(f"the guest's kernel reported: {trouble[0]}")
        if options.parallel and "int3" in trouble[0]:
            failures.append("QEMU's threads can cause that: try without --parallel")
    elif outcome.status is None and not outcome.timed_out:
        failures.append("the machine stopped before the command ended")
    if failures and not options.verbose:
        excerpt = (
            outcome.console[trouble.start() :][:20_000] if trouble else outcome.console[-4000:]
        )
        print(excerpt.rstrip(), file=sys.stderr)
    for failure in failures:
        host.say(failure)
    if outcome.timed_out:
        host.say("the command timed out" if outcome.started else "the machine did not boot in time")
        return EXIT_TIMEOUT
    return EXIT_FAILED if failures or outcome.status is None else outcome.status


def main() -> int:
    options = parse_arguments()
    options.command[0] = find_program(options.command[0], options.root)
    kernel = kernels.find(options.kernel, options.arch, options.headers)
    guest = machine.Machine(
        kernel=kernel,
        initramfs=initramfs.pack(boot_files(options, kernel)),
        session=initramfs.pack(session_files(options, kernel)),
        root=options.root.resolve(),
        directory=Path.cwd(),
        memory=options.memory,
        cpus=options.cpus,
        kvm=options.kvm,
        parallel=options.parallel,
        verbose=options.verbose,
        timeout=options.timeout,
    )
    return verdict(machine.run(guest), options)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except (VmError, OSError) as error:
        host.say(str(error))
        sys.exit(EXIT_FAILED)
