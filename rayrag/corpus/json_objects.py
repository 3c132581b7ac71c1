"""The objects of a JSON or JSON Lines file, also where they lie inside others, as SQuAD's and TriviaQA's do."""

import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import IO, Any, NamedTuple

from rayrag.corpus.files import MAX_CHARACTERS, bounded_lines, format_of
from rayrag.errors import UserError
from rayrag.storage.location import Location

_MAX_WHOLE_CHARACTERS = 1 << 29
# Numbers stay as typed: an id or an answer such as 1.10 is text.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)

_SQUAD = ("data", "paragraphs")

Record = dict[str, Any]
Path = tuple[str | int, ...]


class Found(NamedTuple):
    characters: int
    place: str
    record: Record
    line: Callable[[], str]
    """The object with its own names and numbers, on one line."""


def read_objects(file: Location, text: IO[str], is_wanted: Callable[[Record], bool]) -> Iterator[Found]:
    """An object that is not wanted itself stands for those in its one list of objects, which inherit its title."""
    is_whole_file = format_of(file) == "json"
    is_flat = False
    lines = bounded_lines(file, text, _MAX_WHOLE_CHARACTERS if is_whole_file else MAX_CHARACTERS)
    for number, line in ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()):
        if line.startswith("[") or (is_whole_file and line.startswith("{") and not line.endswith("}")):
            line = f"{line}\n{text.read(_MAX_WHOLE_CHARACTERS + 1 - len(line))}"
            if len(line) > _MAX_WHOLE_CHARACTERS:
                raise UserError(f"{file} is over the limit of {_MAX_WHOLE_CHARACTERS:,} characters. Use JSON Lines")
        value = _decode(file, number, line)
        # Among rows that are wanted themselves, one that is not is faulty, whatever it holds.
        if isinstance(value, dict) and "\n" not in line and (is_flat := is_flat or is_wanted(value)):
            yield Found(len(line), f"line {number}", value, line.strip)
            continue
        original = cache(partial(json.loads, line))
        for count, (path, record) in enumerate(_inner(value, (), {}, is_wanted), 1):
            place = f"item {count}" if path and is_whole_file else f"line {number}"
            if not isinstance(record, dict):
                raise UserError(f"{file}, {place}: expected an object with named fields")
            yield Found(0 if path else len(line), place, record, partial(_line_at, original, path))


def _decode(file: Location, number: int, text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{file}, line {number + error.lineno - 1}: invalid JSON ({error.msg})") from None
    except RecursionError:
        raise UserError(f"{file}, line {number}: it is nested too deeply") from None


def _inner(
    value: Any, path: Path, inherited: Record, is_wanted: Callable[[Record], bool]
) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, list) and not (path and isinstance(path[-1], int)):
        for at, item in enumerate(value):
            yield from _inner(item, (*path, at), inherited, is_wanted)
    elif not isinstance(value, dict):
        yield path, value
    elif "qas" in value and "context" in value and is_wanted({"text": None}) and not is_wanted({"question": None}):
        yield path, inherited | {"text": value["context"]}  # a paragraph of SQuAD
    elif path and [] in (value.get("qas"), value.get("paragraphs")):
        return
    elif not is_wanted(value) and (name := _holder(value, is_wanted)):
        title = {"title": value["title"]} if "title" in value else inherited
        yield from _inner(value[name], (*path, name), title, is_wanted)
    else:
        yield path, inherited | value


def _holder(record: Record, is_wanted: Callable[[Record], bool], depth: int = 3) -> str | None:
    """The name of the list that leads to wanted objects."""
    lists = [name for name, items in record.items() if isinstance(items, list) and items and isinstance(items[0], dict)]
    leading = [
        n
        for n in lists
        if n in _SQUAD or is_wanted(record[n][0]) or (depth and _holder(record[n][0], is_wanted, depth - 1))
    ]
    return leading[0] if len(leading) == 1 else None


def _line_at(original: Callable[[], Any], path: Path) -> str:
    value = original()
    for step in path:
        value = value[step]
    return json.dumps(value, ensure_ascii=False)
