"""Where a report lies. Nothing here is slow to import."""

from collections.abc import Iterable

from rayrag.storage.location import Location

REPORT = "report.html"
FIGURES, TABLES, RANKINGS = "report/figures", "report/tables", "report/rankings"
_WRITTEN = "report/written.json"


def replace_report(folder: Location, files: Iterable[tuple[str, bytes]]) -> None:
    delete_report(folder)
    names = []
    try:
        for name, data in files:
            names.append(name)
            (folder / name).write_bytes(data)
    finally:
        (folder / _WRITTEN).write_json(names)


def delete_report(folder: Location) -> None:
    """Only what rayrag wrote: a figure that someone saved beside its own stays."""
    if (folder / _WRITTEN).is_file():
        written = set((folder / _WRITTEN).read_json())
        for file in [folder / REPORT, *(folder / "report").files()]:
            if file.uri.removeprefix(f"{folder}/") in written:
                file.delete()
        (folder / _WRITTEN).delete()
