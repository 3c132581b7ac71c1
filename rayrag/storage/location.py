"""A file or folder on a local disk, on a shared file system or in S3."""

import errno
import importlib.util
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from pyarrow import fs

from rayrag.errors import DamagedError, StageError, UserError, first_line

_CHUNK_BYTES = 1 << 23


@dataclass(frozen=True, order=True)
class Location:
    uri: str

    @classmethod
    def of(cls, path: str | Path) -> Location:
        """From a path, `s3://bucket/key`, or `package://name/file` for a file in an installed package."""
        scheme, is_uri, rest = str(path).partition("://")
        if not is_uri:
            return cls(os.path.abspath(os.path.expanduser(path)))
        if scheme == "s3":
            return cls(f"s3://{rest.rstrip('/')}")
        if scheme != "package":
            raise UserError(f"{path}: give a path or an s3:// URI")
        package, _, inner = rest.partition("/")
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise UserError(f"{path}: the package {package} is not installed")
        return cls(str(Path(spec.origin).parent / inner))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.uri}/{name}")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def is_remote(self) -> bool:
        return self.uri.startswith("s3://")

    @property
    def path(self) -> str:
        return self.uri.removeprefix("s3://")

    @property
    def filesystem(self) -> fs.FileSystem:
        return _s3(self.path.partition("/")[0]) if self.is_remote else fs.LocalFileSystem()

    def holds(self, other: Location) -> bool:
        """Whether it lies in this folder, by whatever links."""
        mine, its = (place.uri if place.is_remote else os.path.realpath(place.uri) for place in (self, other))
        return f"{its}/".startswith(f"{mine}/")

    def is_file(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type == fs.FileType.File)

    def is_folder(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type == fs.FileType.Directory)

    def size(self) -> int:
        return int(self.filesystem.get_file_info(self.path).size)

    def files(self, recursive: bool = True) -> list[Location]:
        """The files below this folder in order of name, without hidden ones."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, True, recursive))
        names = [info.path[len(self.path) + 1 :] for info in found if info.is_file]
        return [self / name for name in sorted(names) if "/." not in f"/{name}"]

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return bytes(file.read())

    def read_json(self) -> Any:
        try:
            return json.loads(self.read_bytes())
        except ValueError as error:
            raise DamagedError(f"{self} is damaged ({first_line(error):.80})") from None

    def read_table(self, columns: list[str] | None = None) -> pa.Table:
        with self.open() as file:
            try:
                return pq.ParquetFile(file).read(columns)
            except (pa.ArrowInvalid, OSError) as error:
                if self.is_remote and isinstance(error, OSError):  # more likely the network's fault
                    raise
                raise DamagedError(f"{self} is damaged ({first_line(error):.80})") from None

    def content_hash(self) -> str:
        state = xxhash.xxh3_128()
        with self.open() as file:
            while chunk := file.read(_CHUNK_BYTES):
                state.update(chunk)
        return state.hexdigest()

    @contextmanager
    def appearing(self) -> Iterator[Path]:
        """A hidden path to write, which becomes this local file if the block ends well."""
        target = Path(self.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            yield partial
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise StageError(
                f"the disk is full, so {self} was not written. Make room, and run the command again"
            ) from None
        finally:
            partial.unlink(missing_ok=True)

    def write_bytes(self, data: bytes | memoryview | pa.Buffer) -> None:
        """The file appears whole or not at all: by a rename on disk, and by nature in S3."""
        if self.is_remote:
            with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                stream.write(data)
            return
        with self.appearing() as partial:
            partial.write_bytes(data)

    def write_json(self, value: object) -> None:
        self.write_bytes(json.dumps(value, indent=2).encode() + b"\n")

    def write_table(self, table: pa.Table, **options: Any) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, **options)
        self.write_bytes(sink.getvalue())

    def write_csv(self, frame: Any) -> None:
        self.write_bytes(frame.to_csv(index=False).encode())

    def delete(self) -> None:
        if self.is_file():
            self.filesystem.delete_file(self.path)
        elif self.is_folder():
            self.filesystem.delete_dir(self.path)

    def on_disk(self, version: str) -> Path:
        """This file or folder as a local path. A remote one is copied to the node's cache, once a version."""
        if not self.is_remote:
            return Path(self.path)
        root = cache_folder() / "remote" / xxhash.xxh3_64_hexdigest(version.encode())
        for file in [self] if self.is_file() else self.files():
            copy = Location(str(root / file.path))
            Path(copy.path).parent.mkdir(parents=True, exist_ok=True)
            # The actors of a node all want the same files at the same moment.
            with filelock.FileLock(root / ".lock"):
                if not copy.is_file():
                    with copy.appearing() as partial, partial.open("wb") as sink, file.open() as source:
                        shutil.copyfileobj(source, sink, _CHUNK_BYTES)
        return root / self.path


def cache_folder() -> Path:
    return Path(os.environ.get("RAYRAG_CACHE") or Path.home() / ".cache" / "rayrag")


@cache
def _s3(bucket: str) -> fs.FileSystem:
    # from_uri asks AWS for the bucket's region, which must not happen with another provider.
    if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
        return fs.S3FileSystem(endpoint_override=endpoint, region=os.environ.get("AWS_REGION", "us-east-1"))
    return fs.FileSystem.from_uri(f"s3://{bucket}")[0]
