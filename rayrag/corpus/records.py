"""The things that a corpus and a question set hold."""

from typing import NamedTuple


class Document(NamedTuple):
    id: str
    title: str
    text: str
    is_wikitext: bool = False


class Passage(NamedTuple):
    id: str
    text: str
    title: str = ""
    document_id: str = ""
    is_llm: bool = False

    @property
    def contents(self) -> str:
        """What retrievers and rerankers see. Detectors and generators see `text` alone."""
        return f"{self.title}\n{self.text}" if self.title else self.text

    @property
    def source(self) -> str:
        """The document that held-out splits go by. Passages that come ready cut share only a title."""
        return self.title or self.document_id


class Question(NamedTuple):
    id: str
    text: str
    answers: tuple[str, ...] = ()
    dataset: str = ""
