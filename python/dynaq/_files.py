"""Finding the files that a user names, and writing a file without losing anything."""

import glob
import io
import os
import re
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]

# Hidden files, Excel's locks, notes, code, pictures, and what dynaq itself writes.
_NOT_DATA = re.compile(
    r"^(\.|~\$|(readme|license|licence|changelog|makefile)\b|thumbs\.db$)|~$"
    r"|\.(md|rst|pdf|docx?|html?|png|jpe?g|svg|py|ipynb|r|sh|h|ini|toml|ya?ml|log|bak|dynaq|journal)$",
    re.IGNORECASE,
)
_DESCRIPTOR = re.compile(r"/dev/(?:std(out|err)|fd/(\d+))|/proc/self/fd/(\d+)")


def input_files(source: FilePath) -> list[Path]:
    """The file itself, or those that may hold data in a folder or under a wildcard."""
    path = Path(source).expanduser()
    if path.is_dir():
        files = list(path.iterdir())
    elif path.exists() or not (files := [Path(name) for name in glob.glob(str(path))]):  # noqa: PTH207
        return [path]
    files = sorted(file for file in files if not file.is_dir() and not _NOT_DATA.search(file.name))
    if not files:
        raise ValueError(f"{source} holds no price files; folders inside it are not searched")
    return files


def check_destinations(paths: Iterable[FilePath | None], sources: Iterable[FilePath] = ()) -> None:
    """Refuse, before any long work, a file that cannot be written or would replace another."""
    taken = {_identity(file) for source in sources for file in input_files(source)}
    for path in filter(None, paths):
        target = Path(path).expanduser()
        folder = target.resolve().parent
        if target.is_dir() or not (target.exists() or folder.is_dir()):
            raise ValueError(f"cannot write {path}: name a file in a folder that exists")
        if target.is_file() or not target.exists():
            if _identity(target) in taken:
                raise ValueError(
                    f"{path} is named twice, and would be overwritten; use another name"
                )
            taken.add(_identity(target))
        if not is_stream(path):
            _check_writable(path)


def is_stream(path: FilePath) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, which must never be replaced."""
    target = Path(path).expanduser()
    if _DESCRIPTOR.fullmatch(os.fspath(path)):
        return True
    return target.exists() and not stat.S_ISREG(target.stat().st_mode)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk.

    A pipe or a device is written to, once the content is whole.
    """
    with _errors_naming(path), (_streamed if is_stream(path) else _drafted)(path) as file:
        yield file


@contextmanager
def _errors_naming(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


@contextmanager
def _drafted(path: FilePath) -> Iterator[BinaryIO]:
    target = Path(path).expanduser().resolve()
    draft = _draft_of(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _streamed(path: FilePath) -> Iterator[BinaryIO]:
    content = io.BytesIO()
    yield content
    # Opened anew, a descriptor that is redirected to a file would empty that file.
    if match := _DESCRIPTOR.fullmatch(os.fspath(path)):
        sys.stdout.flush()
        stream = os.fdopen(
            os.dup(int(match[2] or match[3] or (1 if match[1] == "out" else 2))), "wb"
        )
    else:
        stream = Path(path).expanduser().open("wb")
    with stream:
        stream.write(content.getbuffer())


def _draft_of(target: Path) -> Path:
    if target.exists():
        target.open("ab").close()  # a file that is protected from writing is not replaced either
    return target.with_name(f".dynaq-{os.urandom(6).hex()}.tmp")


def _check_writable(path: FilePath) -> None:
    with _errors_naming(path):
        draft = _draft_of(Path(path).expanduser().resolve())
        draft.touch(exist_ok=False)
        draft.unlink()


def _identity(path: Path) -> Hashable:
    """The same for all the names of a file: links, and other letter case where it is ignored."""
    if path.exists():
        return path.stat().st_dev, path.stat().st_ino
    return os.path.normcase(path.resolve())
