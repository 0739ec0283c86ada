"""Builds counting_allocator.cpp against the PyTorch at hand, once for each installation."""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

SOURCE = Path(__file__).with_name("counting_allocator.cpp")
HEADER = "include/c10/core/Allocator.h"


class Unavailable(Exception):
    """Says why there is no counting allocator."""


def compiler() -> list[str]:
    for command in [os.environ["CXX"]] if os.environ.get("CXX") else ["c++", "g++", "clang++"]:
        if shutil.which(shlex.split(command)[0]):
            return shlex.split(command)
    raise Unavailable("there is no C++ compiler")


def flags() -> list[str]:
    # A wheel has the headers and libraries within the package, and conda in the prefix that the package is under.
    homes = Path(torch.__file__).resolve().parents
    home = next((each for each in homes if (each / HEADER).is_file() and any(each.glob("lib/libc10.*"))), None)
    if home is None:
        raise Unavailable("this PyTorch has no C++ headers")
    header = (home / HEADER).read_text()
    is_const = re.search(r"DataPtr allocate\(size_t n\) const", header) is not None
    return [
        *["-std=c++2a", "-O2", "-shared", "-fPIC", "-w"],
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-DLEAKLOOP_CONST_ALLOCATE={int(is_const)}",
        *[f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lc10"],
    ]


def build(library: Path, options: list[str]) -> None:
    """Atomically, because several workers may start at once."""
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        fresh = Path(folder, library.name)
        command = [*compiler(), str(SOURCE), "-o", str(fresh), *options]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            complaints = [line for line in result.stderr.splitlines() if "error" in line] or ["no message"]
            raise Unavailable(f"the counting allocator did not compile: {complaints[0]}")
        fresh.replace(library)


def load() -> ctypes.CDLL:
    options = flags()
    recipe = repr((SOURCE.read_text(), options, torch.__version__, torch.version.git_version, sys.platform))
    name = f"counter-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.so"
    cached = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "leakloop", name)
    try:
        if not cached.exists():
            build(cached, options)
        return ctypes.PyDLL(str(cached))
    except OSError:
        pass  # the cache cannot be written, or its copy is damaged
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder, name), options)
        try:
            return ctypes.PyDLL(str(Path(folder, name)))
        except OSError as error:
            raise Unavailable(f"the counting allocator did not load: {error}") from error
