"""The bodies of requests and replies."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rayrag.corpus.records import whole_characters

Text = Annotated[str, BeforeValidator(lambda value: whole_characters(value) if isinstance(value, str) else value)]
TopN = Annotated[int | None, Field(ge=1, le=1 << 30, description="All by default.")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class DetectRequest(_Request):
    texts: list[Text]
    query: Text | None = Field(default=None, description="For a detector that takes the question.")


class Document(BaseModel):
    model_config = ConfigDict(extra="allow")

    text: Text
    id: Text | int | None = None
    metadata: dict[str, Any] | None = Field(default=None, description="`llm_verdict` or `verdict` in it is honoured.")


class FilterRequest(_Request):
    query: Text | None = None
    documents: list[Text | Document] = Field(description="Best first.")
    top_n: TopN = None
    action: Literal["drop", "tag"] | None = Field(default=None, description="The server's `filter.action` by default.")
    min_kept: int | None = Field(default=None, ge=0, description="The server's `filter.min_kept` by default.")


class RerankRequest(BaseModel):
    """Cohere's. Its other fields, `model` among them, are accepted and have no effect."""

    query: Text
    documents: list[Text]
    top_n: TopN = None


class Result(BaseModel):
    llm_score: float | None
    verdict: Literal["human", "llm", "abstain"]
    reason: str
    spans: list[tuple[int, int]] = Field(description="The characters of the windows that score above the threshold.")


class RankedResult(Result):
    index: int
    id: str | int | None


class _Reply(BaseModel):
    detector_version: str


class Health(_Reply):
    status: Literal["ok"] = "ok"


class DetectReply(_Reply):
    results: list[Result]


class FilterReply(_Reply):
    kept: list[RankedResult]
    dropped: list[RankedResult]
    unexamined: int = Field(description="Documents below the last that `top_n` needed.")
    notice: str | None = Field(description="Says so if filtering left the list short or empty.")


class RerankResult(BaseModel):
    index: int
    relevance_score: float
    llm_score: float | None
    verdict: str


class RerankMeta(BaseModel):
    api_version: dict[str, str] = {"version": "2"}
    warnings: list[str]


class RerankReply(_Reply):
    id: str
    results: list[RerankResult]
    dropped: list[RankedResult]
    meta: RerankMeta


class Failure(_Reply):
    message: str
