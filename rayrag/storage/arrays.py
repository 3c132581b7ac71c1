"""NumPy files, and files that are read in place."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rayrag.errors import StageError
from rayrag.storage.location import Location

Array = NDArray[Any]

_GAP_BYTES = 1 << 14
_REQUEST_BYTES = 1 << 17  # Linux reads no more ahead than its read-ahead window, by default this


def write_array(file: Location, array: Array) -> None:
    buffer = io.BytesIO()
    np.save(buffer, array)
    file.write_bytes(buffer.getbuffer())


def read_array(file: Location) -> Array:
    return np.asarray(np.load(io.BytesIO(file.read_bytes())))


def map_bytes(path: Path) -> pa.Buffer:
    """Unlike Python's mmap this keeps no file open, of which a large index would need over a thousand."""
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def map_array(path: Path) -> Array:
    try:
        header = np.load(path, mmap_mode="r")
    except ValueError, EOFError, FileNotFoundError:
        raise StageError(f"{path} is missing or damaged") from None
    array = np.frombuffer(map_bytes(path), header.dtype, header.size, header.offset).reshape(header.shape)
    array.flags.writeable = False
    return array


def prefetch(path: Path, starts: Array, length: int) -> None:
    """Ask for scattered places, in ascending order, all at once. A cold disk then serves them in parallel,
    where page faults would wait for each, and for all that is read ahead around it."""
    if not len(starts) or not hasattr(os, "posix_fadvise"):
        return
    breaks = (np.diff(starts) > _GAP_BYTES) | (np.diff(starts // _REQUEST_BYTES) > 0)
    firsts, lasts = starts[np.append(True, breaks)], starts[np.append(breaks, True)]
    with path.open("rb") as file:
        for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
            os.posix_fadvise(file.fileno(), first, last - first + length, os.POSIX_FADV_WILLNEED)
