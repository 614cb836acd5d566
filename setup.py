"""Builds the compiled core. Without a compiler the install goes on, and the twin runs instead."""

import os
import shutil
import sys
from pathlib import Path

import Cython
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, CompileError, ExecError, PlatformError

# A fused multiply-add rounds once where Python rounds twice, so the two paths would differ.
# Packing neighbouring scalars into vectors ties their updates together, which halves some loops.
UNIX_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-tree-slp-vectorize"]
FLAGS = ["/O2", "/fp:strict"] if sys.platform == "win32" else UNIX_FLAGS


class BuildCore(build_ext):
    """Builds every module of the core, or none: a part of it is of no use."""

    def build_extensions(self):
        required = os.environ.get("DYNAQ_REQUIRE_CORE") == "1"
        if not required and (os.environ.get("DYNAQ_SKIP_CORE") == "1" or not self.can_compile()):
            self.warn("the core is not built, so dynaq will run on its slow Python twin")
            self.extensions = []
        try:
            super().build_extensions()
        except CCompilerError as error:
            raise CompileError(
                f"dynaq's core failed to build with Cython {Cython.__version__}: {error}. "
                "The cause is printed above. DYNAQ_SKIP_CORE=1 installs without the core."
            ) from error

    def can_compile(self):
        """Whether there is a C compiler, and Python's headers for it."""
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text("#include <Python.h>\n")
        try:
            self.compiler.compile([str(probe)], output_dir=self.build_temp)
        except (CCompilerError, ExecError, PlatformError):
            return False
        return True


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

# dynaq.get_include() finds the C runtime inside the package, also in an editable install.
shutil.copytree("qcore/include", "python/dynaq/include", dirs_exist_ok=True)
shutil.copy("qcore/_qcore.pxd", "python/dynaq")  # for `from dynaq._qcore cimport ...`

setup(
    ext_modules=extensions,
    cmdclass={"build_ext": BuildCore},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
