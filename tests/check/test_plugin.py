# SPDX-License-Identifier: MIT
"""The pytest plug-in. The build tree has no entry points, so these name it with -p."""

import os
import re
import subprocess
import sys
import tomllib

import pytest

TESTS = """\
def fill_twice(wait):
    a, b, x = rt.Stream(), rt.Stream(), rt.empty(4)
    with a:
        rt.ops.cast(1, out=x)
    if wait:
        b.wait_stream(a)
    with b:
        rt.ops.cast(2, out=x)
    rt.synchronize()

def test_racy(): fill_twice(False)
def test_ordered(): fill_twice(True)
def test_same_cause(): fill_twice(False)
def test_warned(): rt.Stream().wait_event(rt.Event())
"""


@pytest.fixture
def run_pytest(root, script, tmp_path):
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    plugin = project["entry-points"]["pytest11"]["vaccel"]

    def run(source, prefix=(), options=()):
        script(source, "test_it.py")
        # Where it thinks that it is in CI, pytest's closing summary repeats each message whole.
        command = ["env", "--unset=CI", "--unset=BUILD_NUMBER", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
        command += [*prefix, sys.executable]
        command += ["-m", "pytest", "-p", plugin, *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("prefix", "options"), [((), ["--vaccel-check"]), (["vaccel", "check"], ())]
)
def test_the_test_that_raced_fails(run_pytest, prefix, options):
    done = run_pytest(TESTS, prefix, options)
    assert done.returncode == 1
    assert re.findall(r"FAILED test_it.py::(\w+)", done.stdout) == ["test_racy", "test_same_cause"]
    assert "test_it.py:9 in fill_twice" in done.stdout
    assert "2 failed, 2 passed, 1 warning" in done.stdout
    assert ("1 error, 1 warning" in done.stderr) == bool(prefix)
    assert "vaccel check: saw 1 process, 6 streams and 6 commands\n" in done.stdout
    assert "no device work" not in done.stdout


def test_it_is_off_unless_asked_for(run_pytest):
    done = run_pytest(TESTS)
    assert "4 passed" in done.stdout
    assert "vaccel check" not in done.stdout


def test_a_session_with_no_device_work_says_so(run_pytest):
    done = run_pytest("def test_it(): rt.empty(4)", options=["--vaccel-check"])
    assert done.returncode == 0
    assert "saw 1 process, 0 streams and 0 commands" in done.stdout
    assert "warning: there was no device work" in done.stdout


CHILDREN = """\
import os, subprocess, sys
CHILD = [sys.executable, "-c", "import racy; racy.test_racy()"]
def test_bare(): subprocess.run(CHILD, env={"PYTHONPATH": os.environ["PYTHONPATH"]}, check=True)
def test_other_user():
    if not os.getuid():
        source = "import os, racy; racy.test_ordered(); os.setuid(65534); racy.test_racy()"
        subprocess.run([sys.executable, "-c", source], check=True)
def test_left_running():
    global left
    source = "import racy; racy.test_ordered(); print(flush=True); input()"
    left = subprocess.Popen([sys.executable, "-c", source], stdin=-1, stdout=-1)
    left.stdout.readline()
"""


def test_children_are_checked_or_named(run_pytest, script):
    script(TESTS, "racy.py")
    done = run_pytest(CHILDREN, options=["--vaccel-check"])
    expected = ["test_bare"] if os.getuid() else ["test_bare", "test_other_user"]
    assert re.findall(r"FAILED test_it.py::(\w+)", done.stdout) == expected
    assert "CalledProcessError" not in done.stdout
    assert done.stdout.count("is still running, and goes unchecked") == 1


def test_a_session_that_crashes_hides_nothing_from_the_command(run_pytest):
    source = TESTS + "def test_crash(): import os; fill_twice(False); os._exit(0)"
    done = run_pytest(source, ["vaccel", "check"], ["-k", "crash"])
    assert done.returncode == 1
    assert "1 error, 0 warnings" in done.stderr


def test_a_log_that_cannot_be_written_fails_the_session(run_pytest):
    source = f"""{TESTS}
def test_limited():
    import resource
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill_twice(True)
    a, b, x = rt.Stream(), rt.Stream(), rt.empty(4)
    with a: rt.ops.cast(1, out=x)
    with b:
        rt.ops.cast(1, out=rt.empty(4))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        rt.ops.cast(2, out=x)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
"""
    done = run_pytest(source, options=["--vaccel-check", "-s", "-k", "limited"])
    assert done.returncode == 1
    assert re.search("findings may be missing, .*File too large", done.stdout)


def test_a_session_passes_on_to_the_one_that_started_it(run_pytest, script):
    script(TESTS, "inner.py")
    source = """\
        import subprocess, sys
        def test_outer():
            arguments = "-m pytest -p vaccelrt.pytest_plugin inner.py".split()
            subprocess.run([sys.executable, *arguments])
    """
    done = run_pytest(source, options=["--vaccel-check", "--show-capture=no"])
    assert "FAILED test_it.py::test_outer" in done.stdout
    assert "saw 1 process, 6 streams and 6 commands" in done.stdout


@pytest.mark.parametrize("options", [(), ("--vaccel-check",)])
def test_cuda_mode_is_set_before_conftests_and_imports_nothing(run_pytest, tmp_path, options):
    conftest = "import os, sys; assert os.environ['VACCEL_AS_CUDA'] == '1'; "
    (tmp_path / "conftest.py").write_text(conftest + "assert 'torch' not in sys.modules")
    done = run_pytest("def test_it(): pass", options=["--vaccel-cuda", *options])
    assert "1 passed" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("print('enabled', file=sys.__stderr__)", 0, "enabled"),
        ("raise RuntimeError('late')", 4, "late"),
    ],
)
def test_cuda_mode_after_another_plugin_imported_torch(run_pytest, tmp_path, body, status, message):
    (tmp_path / "early.py").write_text(
        f"import sys, types\ndef enable(): {body}\n"
        "sys.modules['torch'] = types.ModuleType('torch')\n"
        "sys.modules['vaccelrt.as_cuda'] = sys.modules[__name__]"
    )
    done = run_pytest("def test_it(): pass", options=["-s", "-p", "early", "--vaccel-cuda"])
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_cuda_mode_needs_pytorchs_autoloading(run_pytest):
    done = run_pytest("", ["TORCH_DEVICE_BACKEND_AUTOLOAD=0"], ["--vaccel-cuda"])
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "keeps vaccel out of PyTorch" in done.stderr


def test_a_race_outside_any_test_fails_the_session(run_pytest):
    done = run_pytest(TESTS + "fill_twice(False)", options=["--vaccel-check", "-k", "ordered"])
    assert done.returncode == 1
    assert "outside any test" in done.stdout
    assert "1 passed" in done.stdout


def test_the_marker_fails_a_test_that_waits(run_pytest):
    done = run_pytest(
        """\
        import pytest

        @pytest.fixture
        def x():
            made = rt.zeros(4)
            rt.synchronize()
            yield made
            made.numpy()

        @pytest.mark.vaccel_no_sync
        def test_queues(x):
            rt.ops.cast(1, out=x)
            rt.Stream().wait_stream(rt.current_stream())
            rt.current_stream().query()

        @pytest.mark.vaccel_no_sync
        def test_copies(x):
            x.numpy()

        @pytest.mark.vaccel_no_sync
        def test_synchronizes():
            rt.synchronize()

        def test_unmarked():
            rt.synchronize()
        """,
        options=["--strict-markers"],
    )
    assert "2 failed, 2 passed" in done.stdout
    assert re.findall(r'waited for the device at\n.*", line (\d+)', done.stdout) == ["19", "23"]


@pytest.mark.slow
def test_the_marker_judges_pytorch_as_on_a_card(run_pytest):
    done = run_pytest(
        """\
        import pytest, torch

        pytestmark = pytest.mark.vaccel_no_sync

        @pytest.fixture
        def x():
            return torch.ones(4, device="vaccel", requires_grad=True)

        def test_runs_on_the_cpu(x):
            x.cumsum(0).sort().values.lgamma().sum().backward()
            assert torch.vaccel.operator_counts().cpu

        def test_counts_a_mask(x):
            x[x > 0]
        """,
        prefix=["TORCH_DEVICE_BACKEND_AUTOLOAD=1"],
    )
    assert "1 failed, 1 passed" in done.stdout
    assert re.findall(r'waited for the device at\n.*", line (\d+)', done.stdout) == ["15"]
