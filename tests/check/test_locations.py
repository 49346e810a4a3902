# SPDX-License-Identifier: MIT
"""Which lines a report names: the library's, the user's, whole stacks and forward calls."""

import os
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest

LIBRARY = """\
import vaccelrt as rt
a, b = rt.Stream(), rt.Stream()
def two_races():
    x, y = rt.zeros((4,), "float32"), rt.zeros((4,), "float32")
    rt.synchronize()
    with a: rt.ops.add(x, 1, out=x)
    with b: rt.ops.add(x, 1, out=x)
    rt.synchronize()
    with a: rt.ops.add(y, 1, out=y)
    with b: rt.ops.add(y, 1, out=y)
    rt.synchronize()
def bump(x, stream):
    with stream: rt.ops.add(x, 1, out=x)
"""
MAIN = "import library\nlibrary.two_races()\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def where(place):
    return place and (Path(place["file"]).name, place["line"])


def lines(done, field=None):
    """For each finding, the place of each access, or a field of it."""
    return [
        [where(access[field] if field else access) for access in finding["accesses"]]
        for finding in done.report["findings"]
    ]


class Project:
    """A virtual environment that is reached through a link, and a folder of the user's."""

    def __init__(self, folder, check):
        venv.create(folder / "real", symlinks=True)
        (folder / "link").symlink_to(folder / "real")
        self.python = folder / "link/bin/python"
        self.packages = next(folder.glob("real/lib/python*/site-packages"))
        self.folder, self.check = folder, check
        self.path = [os.environ["PYTHONPATH"], sysconfig.get_path("platlib")]

    def run(self, *options, main=MAIN, **settings):
        path = os.pathsep.join(map(str, self.path))
        main = write(self.folder / "work/main.py", main)
        environment = {**os.environ, "PYTHONPATH": path, **settings}
        return self.check(*options, self.python, main, env=environment)


@pytest.fixture
def project(tmp_path, check):
    return Project(tmp_path, check)


def in_site_packages(project):
    write(project.packages / "library.py", LIBRARY)


def by_its_real_path(project):
    in_site_packages(project)
    project.path.append(project.packages)


def linked_from_a_cache(project):
    (project.packages / "library.py").symlink_to(write(project.folder / "cache/x.py", LIBRARY))


def in_a_target_folder(project):
    write(project.folder / "work/library.py", LIBRARY)
    write(project.folder / "work/library-1.dist-info/RECORD", "library.py,sha256=x,1\n")


def editable_by_its_source_folder(project):
    source = write(project.folder / "checkout/src/library.py", LIBRARY).parent
    write(project.packages / "__editable__.library-1.pth", f"# a comment\r\n{source}\r\n")


def editable_beside_the_users_script(project):
    write(project.folder / "work/pyproject.toml", "")
    write(project.folder / "work/library.py", LIBRARY)
    write(project.packages / "_library.pth", str(project.folder / "work"))


def editable_by_an_import_hook(project):
    source = write(project.folder / "checkout/library.py", LIBRARY)
    hook = f"MAPPING = {{'library': {str(source.with_suffix(''))!r}}}"
    write(project.packages / "__editable___library_1_finder.py", hook)
    write(project.packages / "__editable__.library-1.pth", "import __editable___library_1_finder")
    project.path.append(source.parent)


@pytest.mark.parametrize(
    "install",
    [
        in_site_packages,
        by_its_real_path,
        linked_from_a_cache,
        in_a_target_folder,
        editable_by_its_source_folder,
        editable_beside_the_users_script,
        editable_by_an_import_hook,
    ],
)
def test_races_in_a_library_have_its_lines_and_the_users(project, install):
    install(project)
    done = project.run()
    assert lines(done) == [[("library.py", n), ("library.py", n + 1)] for n in (6, 9)], done.stderr
    assert lines(done, "user") == [[("main.py", 2)] * 2] * 2
    assert "main.py:2 in <module>" in done.stderr.split("called from ")[1].splitlines()[0]
    assert "#0" not in done.stderr


@pytest.mark.parametrize("name", ["site-packages", "torch", "vaccelrt", "lib/python3.11"])
def test_a_folders_name_does_not_make_it_installed(project, name):
    project.path.append(write(project.folder / name / "library.py", LIBRARY).parent)
    done = project.run()
    assert lines(done, "user") == lines(done)
    assert lines(done)[0] == [("library.py", 6), ("library.py", 7)]
    assert "called from" not in done.stderr


def test_the_users_races_through_one_line_of_a_library_stay_apart(project):
    in_site_packages(project)
    main = """\
        from library import a, b, bump, rt
        x = rt.zeros((4,), "float32")
        rt.synchronize()
        for _ in range(2):
            bump(x, a)
            bump(x, b)
            rt.synchronize()
        bump(x, a)
        bump(x, b)
    """
    found = lines(project.run(main=main), "user")
    assert found == [[("main.py", n), ("main.py", n + 1)] for n in (5, 8)]


def test_stacks_are_whole_and_the_standard_library_is_passed_over(project):
    main = """\
        import heapq, functools, vaccelrt as rt
        x = rt.zeros((4,), "float32")
        def descend(depth):
            if depth:
                return descend(depth - 1)
            heapq.nsmallest(2, iter([x]), key=functools.partial(rt.ops.add, x, out=x))
        with rt.Stream(): rt.ops.add(x, 1, out=x)
        descend(100)
    """
    done = project.run(main=main, VACCEL_CHECK_STACKS="1")
    (finding,) = done.report["findings"]
    access = finding["accesses"][1]
    stack = [where(place) for place in access["stack"]]
    assert where(access) == ("main.py", 6)
    assert stack[-102:] == [("main.py", 6), *[("main.py", 5)] * 100, ("main.py", 8)]
    assert stack[-103][0] == "heapq.py"
    assert f"#{len(stack) - 1} {access['file']}:8 in <module>\n" in done.stderr
    assert where(finding["memory"]["stack"][-1]) == ("main.py", 2)
    assert access["forward"] is finding["memory"]["forward"] is None


def test_the_wrapper_of_a_deprecated_function_is_passed_over(project):
    main = """\
        import typing_extensions, vaccelrt as rt
        x, add = rt.zeros((4,), "float32"), typing_extensions.deprecated("old")(rt.ops.add)
        with rt.Stream(): add(x, 1, out=x)
        add(x, 1, out=x)
    """
    assert lines(project.run(main=main))[-1] == [("main.py", 3), ("main.py", 4)]


@pytest.mark.parametrize(("pattern", "left"), [("main.py:2", 0), ("library.py:6", 1)])
def test_a_suppression_may_name_either_line(project, pattern, left):
    in_site_packages(project)
    known = write(project.folder / "known.supp", f"race:{pattern}\n")
    assert len(project.run("--suppress", known).report["findings"]) == left


def test_code_that_is_freed_does_not_lend_its_lines(check, script):
    source = """\
        a, b, x = rt.Stream(), rt.Stream(), rt.zeros((4,), "float32")
        race = "with a: rt.ops.add(x, 1, out=x)\\nwith b: rt.ops.add(x, 1, out=x)"
        for i in range(20):
            rt.synchronize()
            exec(compile("\\n" * 2 * i + race, f"cell{i % 2}.py", "exec"))
    """
    expected = [[(f"cell{i % 2}.py", 2 * i + n) for n in (1, 2)] for i in range(20)]
    assert lines(check(*script(source))) == expected


def test_work_of_a_backward_pass_names_its_forward_line(check, script):
    source = """\
        import ctypes, os; rt.synchronize()
        library = ctypes.CDLL("libvaccelrt.so.0", os.RTLD_NOLOAD)
        library.vaccel_check_site.restype = ctypes.c_uint64
        set_forward = library.vaccel_check_set_forward_site
        set_forward.restype, set_forward.argtypes = ctypes.c_uint64, [ctypes.c_uint64]
        first = library.vaccel_check_site()
        second = library.vaccel_check_site()
        x = rt.zeros((4,), "float32")
        for site in first, second, first, 0:
            rt.synchronize()
            with rt.Stream(): rt.ops.add(x, 1, out=x)
            assert set_forward(site) == 0
            rt.ops.add(x, 1, out=x)
            assert set_forward(0) == site
    """
    done = check(*script(source))
    forward = [("script.py", 7), ("script.py", 8), None]
    assert lines(done, "forward") == [[None, place] for place in forward], done.stderr
    named = done.report["findings"][0]["accesses"][1]["forward"]
    assert named["user"] == named["stack"][0]
    assert f"for the gradient of {named['file']}:7 in <module>\n" in done.stderr


def test_shared_objects_that_are_unloaded_keep_their_own_lines(check, root, build, tmp_path):
    def compile_c(name, source, *flags):
        libraries = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lvaccelrt"]
        headers = [f"-I{root}/include", f"-I{root}/include/uapi", "-include", "vaccel/runtime.h"]
        command = ["cc", "-g", *headers, write(tmp_path / f"{name}.c", source), *flags, *libraries]
        subprocess.run([*command, "-o", tmp_path / name], check=True)
        return tmp_path / name

    fill = "void fill(vaccel_stream_t s, void *x) { vaccel_fill_async(s, x, 1, 1, 8); }"
    plugins = [compile_c(f"plugin{i}", "\n" * i + fill, "-shared", "-fPIC") for i in range(3)]
    source = """\
        #include <dlfcn.h>
        int main(int argc, char **argv) {
            void *x;
            vaccel_malloc(VACCEL_CURRENT, 8, 0, &x);
            for (int i = 1; i < argc; i++) {
                void *plugin = dlopen(argv[i], RTLD_NOW);
                void (*fill)(vaccel_stream_t, void *) = dlsym(plugin, "fill");
                vaccel_stream_t stream;
                vaccel_stream_create(VACCEL_CURRENT, 0, &stream);
                fill(stream, x);
                dlclose(plugin);
            }
            vaccel_device_synchronize(0, VACCEL_FOREVER);
            return vaccel_free(x);
        }
    """
    done = check(compile_c("host", source, "-no-pie"), *plugins)
    expected = [[(f"plugin{n}.c", n + 1) for n in (i, i + 1)] for i in range(2)]
    assert lines(done) == expected, done.stderr
    assert where(done.report["findings"][0]["accesses"][0]["stack"][1]) == ("host.c", 10)


def test_the_interpreter_is_left_alone_when_the_checker_is_off():
    source = """\
        import ctypes, types
        destructor = ctypes.c_void_p.from_address(id(types.CodeType) + 48)
        before = destructor.value
        import vaccelrt as rt
        rt.zeros((4,), "float32")
        assert ctypes.CDLL("libvaccelrt.so.0").vaccel_check_site() == 0
        assert destructor.value == before
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(source)], check=True)


def test_qaics_headers_are_skipped_and_give_their_own_advice(check, qaic_program, small_models):
    program = qaic_program("""\
        #include <QAicApi.hpp>
        using namespace qaic::rt;
        int main(int, char **argv) {
            auto context = Context::Factory(nullptr, { 0 });
            auto set = InferenceSet::Factory(context, Qpc::Factory(argv[1]), 0, 1, 1);
            float x[8] = {}, y[8];
            shInferenceHandle handle;
            set->getAvailable(handle);
            handle->setBuffers({ { sizeof(x), (uint8_t *)x }, { sizeof(y), (uint8_t *)y } });
            set->submit(handle);
            x[0] = 1;
            set->waitForCompletion();
        }
    """)
    done = check(program, small_models / "affine")
    assert lines(done) == [[("main.cpp", 10), ("main.cpp", 12)]], done.stderr
    assert "getCompletedId()" in done.report["findings"][0]["fix"]
