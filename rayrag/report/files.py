"""Where a report lies. Nothing here is slow to import."""

from rayrag.storage.location import Location

REPORT = "report.html"
FIGURES, TABLES, RANKINGS = "report/figures", "report/tables", "report/rankings"


def delete_report(folder: Location) -> None:
    """For results that are about to change. The page goes first, as it is written last."""
    for name in (REPORT, FIGURES, TABLES, RANKINGS):
        (folder / name).delete()
