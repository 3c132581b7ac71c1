"""The TREC run format."""

import re
from urllib.parse import quote


def trec_line(question_id: str, document_id: str, rank: int, score: float, tag: str = "rayrag") -> str:
    return f"{_field(question_id)} Q0 {_field(document_id)} {rank} {score:.9g} {tag}\n"


def _field(identifier: str) -> str:
    """White space separates the fields of a run."""
    return identifier if identifier.isalnum() else re.sub(r"\s", lambda space: quote(space[0]), identifier)
