"""Data named by its public home: an http(s) URL, or hf://datasets/OWNER/NAME/FILE."""

import http.client
import logging
import shutil
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

from rayrag.errors import StageError, UserError, first_line
from rayrag.hashing import fingerprint
from rayrag.storage.location import Location, cache_folder

log = logging.getLogger(__name__)

_HUB = "hf://datasets/"
_SILENCE_SECONDS = 120


def is_public(source: str) -> bool:
    return source.startswith(("http://", "https://", _HUB))


def cached(source: str) -> Location | None:
    """Where a source lies, without any use of the network. None if it has yet to be downloaded."""
    if not is_public(source):
        return Location.of(source)
    if source.startswith(_HUB):
        from huggingface_hub import try_to_load_from_cache

        repository, file, revision = _hub_parts(source)
        found = try_to_load_from_cache(repository, file, revision=revision, repo_type="dataset")
        return Location.of(found) if isinstance(found, str) else None
    return copy if (copy := _copy_of(source)).is_file() else None


def download(source: str) -> Location:
    """Once: later calls find the copy."""
    if found := cached(source):
        return found
    log.info("downloading %s", source)
    try:
        if source.startswith(_HUB):
            from huggingface_hub import hf_hub_download

            repository, file, revision = _hub_parts(source)
            return Location.of(hf_hub_download(repository, file, revision=revision, repo_type="dataset"))
        with _copy_of(source).appearing() as partial:
            _save(source, partial)
    except TimeoutError, ConnectionResetError, http.client.IncompleteRead:
        raise StageError(f"the download of {source} broke off or stalled; run the command again") from None
    except (OSError, ValueError) as error:
        raise UserError(f"cannot download {source}: {first_line(error):.200}") from None
    return _copy_of(source)


def _save(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=_SILENCE_SECONDS) as reply, path.open("wb") as file:
        shutil.copyfileobj(reply, file)
        if reply.length:  # bytes that were announced and never came
            raise http.client.IncompleteRead(b"", reply.length)


def _copy_of(url: str) -> Location:
    return Location.of(cache_folder() / "downloads" / fingerprint(url)[:16] / Path(urlsplit(url).path).name)


def _hub_parts(source: str) -> tuple[str, str, str | None]:
    parts = source.removeprefix(_HUB).split("/", 2)
    if len(parts) < 3:
        raise UserError(f"{source}: name one file, as in {_HUB}OWNER/NAME/FILE")
    name, _, revision = parts[1].partition("@")
    return f"{parts[0]}/{name}", parts[2], revision or None
