# SPDX-License-Identifier: MIT
"""Where this interpreter keeps installed code. installed.c embeds this file and reads `paths`.

It runs between two instructions of the program, perhaps inside an import, so it uses only modules
that the interpreter loads when it starts.
"""

import os
import sys

LIBRARY, PLATFORM = b"L", b"P"


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def folders_added_by(pth: str) -> list[str]:
    try:
        with open(pth, "rb") as file:
            lines = [os.fsdecode(line).strip("\ufeff\r\n ") for line in file]
    except OSError:
        return []
    folders = [os.path.join(os.path.dirname(pth), line) for line in lines if line]
    return [os.path.abspath(folder) for folder in folders if os.path.isdir(folder)]


def editable_code(folder: str, pth_name: str) -> list[str]:
    """The top of a project holds scripts and tests too, so only its own package counts there."""
    names = set(names_in(folder))
    if names.isdisjoint({"pyproject.toml", "setup.py"}) and [folder] != sys.path[:1]:
        return [folder]
    package = pth_name.removesuffix(".pth").removeprefix("__editable__.").partition("-")[0]
    packages = {package.removeprefix("_editable_impl_").lstrip("_")}
    packages |= {name.removesuffix(".egg-info") for name in names if name.endswith(".egg-info")}
    return [os.path.join(folder, name + end) for name in packages if name for end in ("", ".py")]


def libraries() -> list[str]:
    site = sys.modules.get("site")
    folders = [*site.getsitepackages(), site.getusersitepackages()] if site else []
    found = list(filter(None, folders))
    for folder in list(found):
        for name in names_in(folder):
            if name.endswith(".pth"):
                for added in folders_added_by(os.path.join(folder, name)):
                    found += editable_code(added, name)
    # setuptools may install an import hook in place of a folder.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            hooked = getattr(module, "MAPPING", {}).values()
            found += [path + end for path in hooked for end in ("", ".py")]
    return found


def entries(owner: bytes, places: list[str]) -> bytes:
    both = [form(place) for place in places for form in (os.path.abspath, os.path.realpath)]
    return b"".join(owner + os.fsencode(path) + b"\0" for path in dict.fromkeys(both))


standard = [os.path.dirname(os.__file__)] if hasattr(os, "__file__") else []
paths = entries(PLATFORM, standard) + entries(LIBRARY, libraries())
