"""`manifest.json`: what a folder is, which settings made it, and whether it is finished."""

import importlib.metadata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rayrag import __version__
from rayrag.errors import DamagedError, UserError
from rayrag.hashing import fingerprint
from rayrag.storage.location import Location
from rayrag.storage.lock import locked

FORMAT = 1
MANIFEST = "manifest.json"

Identity = dict[str, Any]
"""All that determines a result, by config key. Files and models appear as their contents or revisions."""


def read_manifest(folder: Location, kind: str | None) -> dict[str, Any] | None:
    """`kind`: the one that it must be, if any."""
    if not (folder / MANIFEST).is_file():
        return None
    try:
        manifest: dict[str, Any] = (folder / MANIFEST).read_json()
        found, version = manifest["kind"], manifest["format"]
    except DamagedError, KeyError, TypeError:
        raise UserError(f"{folder / MANIFEST} is damaged, or was not written by rayrag") from None
    if kind and found != kind:
        raise UserError(f"{folder} is a rayrag {found} folder, but this needs a folder of kind {kind}")
    if version > FORMAT:
        raise UserError(f"{folder} has format {version}; this rayrag reads up to {FORMAT}. Upgrade rayrag")
    return manifest


def write_manifest(folder: Location, kind: str, identity: Identity, finished: bool, **facts: Any) -> None:
    packages = ("ray", "torch", "transformers", "pyarrow", "numba", "PyStemmer")
    versions = {"rayrag": __version__} | {name: importlib.metadata.version(name) for name in packages}
    head = {"kind": kind, "format": FORMAT, "finished": finished, "config_hash": fingerprint(identity)}
    (folder / MANIFEST).write_json(head | facts | {"identity": identity, "packages": versions})


def refuse_changes(stored: Mapping[str, Any], wanted: Identity, result: object) -> None:
    changed = [key for key in {**wanted, **stored} if stored.get(key, ...) != wanted.get(key, ...)]
    if changed:
        key = changed[0]
        also = f" (also: {', '.join(changed[1:4])})" if changed[1:] else ""
        was, now = (f"{side[key]!r:.60}" if key in side else "unset" for side in (stored, wanted))
        raise UserError(
            f"{key} was {was} and is now {now}{also}, which would alter the finished {result}. "
            "Change it back, or use another --out"
        )


def is_finished(folder: Location, kind: str, identity: Identity) -> bool:
    """Whether this very result is there. A finished result of other settings is refused."""
    manifest = read_manifest(folder, kind)
    if manifest is None or not manifest["finished"]:
        return False
    refuse_changes(manifest["identity"], identity, f"{kind} in {folder}")
    return True


def begin(folder: Location, kind: str, identity: Identity, *parts: str) -> None:
    """Start or resume. `parts` that an unfinished attempt with other settings left are deleted."""
    manifest = read_manifest(folder, kind)
    if manifest is None or manifest["identity"] != identity:
        for part in parts:
            (folder / part).delete()
        write_manifest(folder, kind, identity, finished=False)


@contextmanager
def claim(folder: Location, kind: str) -> Iterator[None]:
    """Become the folder's only writer. A folder that holds someone else's files is never taken over."""
    if "/runtime_resources/working_dir_files/" in folder.uri:
        raise UserError("in a Ray job, --out must be absolute or an s3:// URI: Ray deletes the job's own folder")
    if folder.is_file():
        raise UserError(f"--out {folder} is a file; give a folder")
    if read_manifest(folder, kind) is None and folder.files():
        raise UserError(f"--out {folder} holds other files; give a new or empty folder")
    with locked(folder):
        if read_manifest(folder, kind) is None:
            write_manifest(folder, kind, {}, finished=False)
        yield
