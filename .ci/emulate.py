"""Cross-compile the core and run the parity tests for aarch64 (qemu) or Windows (Wine).

Usage: emulate.py CACHE PLATFORM [PYTEST OPTION...], from the checkout; `make emulate` does that.
It needs x86-64 Linux with micromamba, and Debian's qemu-user, gcc-aarch64-linux-gnu,
libc6-dev-arm64-cross, wine and wine64. The Windows core is built by clang, not by MSVC.
"""

import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from distutils.core import run_setup  # setuptools supplies it
from pathlib import Path

PYTHON = "3.12"


def run(*command, **variables):
    words = list(map(str, command))
    if subprocess.run(words, env=os.environ | variables).returncode:
        sys.exit(f"failed: {shlex.join(words)}")


class Aarch64:
    tools = ("qemu-aarch64", "aarch64-linux-gnu-gcc")
    conda_platform, wheel_platform = "linux-aarch64", "aarch64-manylinux_2_28"
    packages, suffix = f"lib/python{PYTHON}/site-packages", ".so"
    pins = ()

    def __init__(self, home):
        self.home = home

    def compile(self, *arguments):
        include = self.home / f"include/python{PYTHON}"
        run("aarch64-linux-gnu-gcc", "-shared", "-fPIC", f"-I{include}", *arguments)

    def python(self, *arguments, **variables):
        # The script is Python's `sys.executable`, so that child processes are emulated too.
        script, real = self.home / "bin/emulated", self.home / f"bin/python{PYTHON}"
        qemu = 'qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu cortex-a72 -0 "$0"'
        script.write_text(f'#!/bin/sh\nexec {qemu} {shlex.quote(str(real))} "$@"\n')
        script.chmod(0o755)
        run(script, *arguments, **variables)


class Windows:
    tools = ("wine",)
    conda_platform, wheel_platform = "win-64", "x86_64-pc-windows-msvc"
    packages, suffix = "Lib/site-packages", ".pyd"
    pins = ("typer==0.27.3",)  # later ones need pydantic, whose DLL does not load under Wine 8

    def __init__(self, home):
        self.home = home

    def compile(self, *arguments):
        clang = (sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-shared")
        options = ("-fms-extensions", "-DMS_WIN64", "-w", f"-I{self.home / 'include'}")
        library = self.home / f"libs/python{PYTHON.replace('.', '')}.lib"
        cache = str(self.home.with_name("zig"))
        run(*clang, *options, *arguments, library, ZIG_GLOBAL_CACHE_DIR=cache)

    def python(self, *arguments, **variables):
        (self.home / "DLLs/_wmi.pyd").unlink(missing_ok=True)  # Wine 8 cannot run it
        prefix = str(self.home.with_name("wine"))
        wine = {"WINEPREFIX": prefix, "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "ucrtbase=n,b"}
        # Under Wine, Python cannot start with its streams redirected to files, but takes pipes.
        piped = ("bash", "-o", "pipefail", "-c", 'true | "$@" 2>&1 | cat', "piped")
        run(*piped, "wine", self.home / "python.exe", *arguments, **variables, **wine)


PLATFORMS = {"aarch64": Aarch64, "windows": Windows}


def install_libraries(platform):
    home = platform.home
    if not (home / platform.packages).exists():
        where = ("--root-prefix", home.with_name("conda"), "--prefix", home)
        what = ("--platform", platform.conda_platform, "-c", "conda-forge", f"python={PYTHON}")
        run("micromamba", "create", "--quiet", "--yes", *where, *what)
    uv = (sys.executable, "-m", "uv", "pip", "install", "--cache-dir", home.with_name("uv"))
    wheels = ("--python-version", PYTHON, "--python-platform", platform.wheel_platform)
    where = ("--only-binary", ":all:", "--target", home / platform.packages)
    wanted = ("-r", "pyproject.toml", "pytest", "pytest-xdist", "hypothesis", *platform.pins)
    run(*uv, "--quiet", *wheels, *where, *wanted, UV_SYSTEM_CERTS="1")


def build_package(platform, package):
    """The modules, and their flags, are those that setup.py names."""

    def build(extension):
        includes = [f"-I{folder}" for folder in extension.include_dirs]
        module = package / (extension.name.removeprefix("dynaq.") + platform.suffix)
        platform.compile(*extension.extra_compile_args, *includes, *extension.sources, "-o", module)

    extensions = run_setup("setup.py", stop_after="init").ext_modules
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree("python/dynaq", package, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(build, extensions))


def main(cache, name, *pytest_options):
    platform = PLATFORMS[name](Path(cache, name).resolve())
    if missing := [tool for tool in ("micromamba", *platform.tools) if not shutil.which(tool)]:
        sys.exit(f"{', '.join(missing)} not found\n\n{__doc__}")
    install_libraries(platform)
    build_package(platform, platform.home / platform.packages / "dynaq")
    pytest = ("-m", "pytest", "-q", "--parity", "-p", "no:cacheprovider", *pytest_options)
    platform.python(*pytest, PYTHONPATH="", DYNAQ_BACKEND="compiled")


if __name__ == "__main__":
    main(*sys.argv[1:])
