"""The .dynaq container: JSON settings and named arrays under one checksum (docs/files.md)."""

import hashlib
import json
import math
import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dynaq._files import FilePath, replacing

FORMAT_VERSION = 2
MAX_FILE_BYTES = 8 * 2**30
_MAGIC = b"\x89DYNAQ\r\n"
_PREFIX = struct.Struct("<8sIIQ")  # magic, format version, header bytes, file bytes
_DIGEST_BYTES = 32
_DTYPES = ("<f8", "<i8", "<u8", "<i4", "<u4", "|u1", "|b1")


class State(NamedTuple):
    """All that an object needs in order to be made again."""

    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def array(self, name: str, dtype: type[np.generic], *shape: int | None) -> NDArray[Any]:
        """A private copy of a stored array, of this type and shape (None: any length)."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise ValueError(f"its array {name!r} has the wrong type or shape")
        return np.array(array, order="C")


class Storable(ABC):
    """Gives `save`, pickling and copying to a class that can state and restore itself."""

    __slots__ = ()
    kind: ClassVar[str]

    @abstractmethod
    def _state(self) -> State: ...

    @classmethod
    @abstractmethod
    def _restore(cls, state: State) -> Self:
        """Check `state` as strictly as a user's input: it may come from any file.

        That includes the files of every earlier format version.
        """

    def save(self, path: FilePath) -> None:
        """Write a file that `dynaq.load` reads.

        Parameters
        ----------
        path : str or Path
            By custom it ends in `.dynaq`. A failed write leaves an old file there whole.
        """
        write(path, self.kind, self._state())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._state(),)


def write(path: FilePath, kind: str, state: State) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in state.arrays.items()}
    listing = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    header = json.dumps(
        {"kind": kind, "settings": state.settings, "arrays": listing}, allow_nan=False
    ).encode()
    size = _PREFIX.size + len(header) + sum(a.nbytes for a in arrays.values()) + _DIGEST_BYTES
    if size > MAX_FILE_BYTES:
        raise ValueError(f"this {kind} needs {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
    parts: list[bytes | memoryview] = [_PREFIX.pack(_MAGIC, FORMAT_VERSION, len(header), size)]
    parts += [header, *(array.reshape(-1).data for array in arrays.values())]
    digest = hashlib.sha256()
    with replacing(path) as file:
        for part in parts:
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def read(path: FilePath) -> tuple[str, State]:
    """The kind and state in a file, once its size and checksum are found right."""
    with Path(path).expanduser().open("rb") as file:
        prefix = file.read(_PREFIX.size)
        if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
            raise ValueError(f"{path} is not a file that dynaq saved, or its start is damaged")
        _, version, header_bytes, size = _PREFIX.unpack(prefix)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, newer than the version {FORMAT_VERSION} "
                "that this dynaq reads; upgrade dynaq"
            )
        found = os.fstat(file.fileno()).st_size
        if found > MAX_FILE_BYTES:
            raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        with blaming(path):
            if found != size:
                raise ValueError(f"it has {found:,} bytes instead of {size:,}")
            file.seek(0)
            content = memoryview(file.read())
            if hashlib.sha256(content[:-_DIGEST_BYTES]).digest() != content[-_DIGEST_BYTES:]:
                raise ValueError("its checksum is wrong")
            body = content[_PREFIX.size : -_DIGEST_BYTES]
            header = json.loads(bytes(body[:header_bytes]))
            arrays = _split(body[header_bytes:], header["arrays"])
            return str(header["kind"]), State(dict(header["settings"]), dict(arrays))


def _split(data: memoryview, listing: list[Any]) -> Mapping[str, NDArray[Any]]:
    arrays, offset = {}, 0
    for name, dtype, shape in listing:
        if dtype not in _DTYPES or min(shape, default=0) < 0:
            raise ValueError(f"its array {name!r} has an unknown type or shape")
        arrays[name] = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    return arrays


@contextmanager
def blaming(path: FilePath) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file as damage to that file."""
    try:
        yield
    except (
        ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError
    ) as error:  # fmt: skip
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged ({cause}); restore it or save it again") from error
