# SPDX-License-Identifier: MIT
"""`vaccel env`: a project that is written for a vendor's toolkit builds and runs unchanged."""

import os
import shutil
import subprocess

import pytest

PROJECTS = {
    "acl": (
        "main.c",
        """
        set(TOOLKIT $ENV{ASCEND_TOOLKIT_HOME})
        if(NOT EXISTS ${TOOLKIT}/include/aclnn/aclnn_base.h
            OR NOT EXISTS ${TOOLKIT}/lib64/libopapi.so)
            message(FATAL_ERROR "no toolkit")
        endif()
        target_include_directories(main PRIVATE ${TOOLKIT}/include $ENV{DDK_PATH}/runtime/include)
        target_link_directories(main PRIVATE ${TOOLKIT}/lib64)
        target_link_libraries(main ascendcl nnopbase opapi acl_op_compiler)
        """,
        """
        #include <acl/acl.h>
        #include <aclnnop/aclnn_add.h>
        int main(void) { return aclInit(0) || aclnnAdd(0, 0, 0, 0) != ACLNN_ERR_PARAM_NULLPTR; }
        """,
    ),
    "qaic": (
        "main.cpp",
        """
        set_property(TARGET main PROPERTY CXX_STANDARD 17)
        target_include_directories(main PRIVATE /opt/qti-aic/dev/inc)
        target_link_libraries(main pthread dl)
        """,
        """
        #include "QAicApi.hpp"
        int main() { std::vector<QID> ids; return qaic::rt::Util().getDeviceIds(ids); }
        """,
    ),
}


@pytest.fixture(scope="module")
def prefixes(root, build, tmp_path_factory):
    """The wheel holds the Python tree, with its links followed."""
    top = tmp_path_factory.mktemp("prefixes")
    installed, wheel = top / "it's installed", top / "wheel"
    settings = f"BUILD={os.path.relpath(build, root)}", f"PREFIX={top}/staged"
    subprocess.run(["make", "-s", "-C", root, "install", *settings], check=True)
    (top / "staged").rename(installed)
    shutil.copytree(
        build / "python/vaccelrt", wheel, ignore=shutil.ignore_patterns("share", "*.abi3.so")
    )
    return {"tree": build, "installed": installed, "wheel": wheel}


@pytest.mark.parametrize(
    ("front_end", "place"),
    [
        *(("acl", place) for place in ("tree", "installed", "wheel")),
        ("qaic", "tree"),
        *(pytest.param("qaic", place, marks=pytest.mark.slow) for place in ("installed", "wheel")),
    ],
)
def test_a_vendors_project_builds_and_runs(prefixes, tmp_path, front_end, place):
    name, rules, source = PROJECTS[front_end]
    language = "C" if front_end == "acl" else "CXX"
    head = f"""cmake_minimum_required(VERSION 3.16)
        project(user {language})
        add_executable(main {name})"""
    (tmp_path / "CMakeLists.txt").write_text(head + rules)
    (tmp_path / name).write_text(source)
    script = 'eval "$("$0" env $1)" && cmake . && cmake --build . && ./main'
    command = "sh", "-c", script, prefixes[place] / "bin/vaccel", front_end
    subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, check=True)


def test_lists_keep_what_they_had_and_do_not_grow(build):
    script = 'eval "$("$0" env qaic)"; eval "$("$0" env qaic)"; echo "$CPATH"'
    command = "sh", "-c", script, build / "bin/vaccel"
    printed = subprocess.check_output(command, env={"CPATH": "/a $b"}, text=True)
    assert printed == f"{build.resolve()}/include:/a $b\n"


@pytest.mark.parametrize("arguments", [(), ("cuda",), ("acl", "qaic")])
def test_it_needs_one_front_end(vaccel, arguments):
    done = vaccel("env", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
