"""Builds the compiled core. Without a compiler the install goes on, and the twin runs instead."""

import os
import shutil
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# A fused multiply-add rounds once where Python rounds twice, so the two paths would differ.
# Packing neighbouring scalars into vectors ties their updates together, which halves some loops.
UNIX_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-tree-slp-vectorize"]
FLAGS = ["/O2", "/fp:strict"] if sys.platform == "win32" else UNIX_FLAGS

extensions = cythonize(
    [
        Extension(
            f"dynaq.{source.stem}",
            [source.as_posix()],
            include_dirs=["qcore", "qcore/include"],
            depends=[header.as_posix() for header in Path("qcore").rglob("*.h")],
            extra_compile_args=FLAGS,
        )
        for source in sorted(Path("qcore").glob("*.pyx"))
    ],
    build_dir="build",
    include_path=["qcore"],
    compiler_directives={
        "language_level": 3,
        "boundscheck": False,
        "wraparound": False,
        "cdivision": True,
        "initializedcheck": False,
    },
)
# cythonize drops `optional`, so it is set here. Release wheels must not lack the core.
for extension in extensions:
    extension.optional = os.environ.get("DYNAQ_REQUIRE_CORE") != "1"

# dynaq.get_include() finds the C runtime inside the package, also in an editable install.
shutil.copytree("qcore/include", "python/dynaq/include", dirs_exist_ok=True)
shutil.copy("qcore/_qcore.pxd", "python/dynaq")  # for `from dynaq._qcore cimport ...`

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
