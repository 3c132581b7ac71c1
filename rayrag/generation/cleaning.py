"""A model's reply without its reasoning, and without the phrases that give a chat model away."""

import re

OK, EMPTY, REFUSAL = "ok", "empty", "refusal"

_TAGS = "think|thinking|reasoning"
# A chat template may open the block itself, and the token limit may cut it off before its end.
_REASONING = re.compile(rf"^.*</(?:{_TAGS})>|<(?:{_TAGS})>.*$", re.DOTALL | re.IGNORECASE)
_MARKDOWN = re.compile(r"^\s*(?:#{1,6}\s+|[-*]\s+|-{3,}\s*$)|\*\*|```\w*", re.MULTILINE)

_I_AM = "I(?:'m| am)"
_MATERIAL = r"(?:context|passages?|text|information|documents?|sources?)"
_GIVEN = r"(?:provided|given|above|available)"
_OPENERS = re.compile(
    "^(?:"
    + "|".join(
        [
            r"(?:sure(?: thing)?|certainly|of course|absolutely|okay|alright|(?:great|good) question)[,.!]",
            r"(?:hello|hi)(?: there)?[.!]",
            rf"(?:I'd be|I would be|{_I_AM}|I'll be) (?:happy|glad|delighted|pleased) to [^.:!]*[.:!]",
            r"as an? (?:AI|artificial intelligence|(?:large )?language model)(?: language model| model| assistant)?,",
            rf"{_I_AM} an? (?:AI|artificial intelligence|(?:large )?language model)\b[^.]*\.",
            r"(?:according to|to the best of|based on|to) my (?:knowledge|training(?: data)?|understanding),",
            r"as of my (?:last |latest )?(?:knowledge|training|update)[^,.]*,",
            rf"(?:based on|according to|drawing on|from|given|in) the (?:{_GIVEN} )?{_MATERIAL}"
            rf"(?: information)?(?: {_GIVEN})?(?: above)?[,:]",
            rf"the (?:{_GIVEN} )?{_MATERIAL} (?:{_GIVEN} )?(?:states|says|mentions|suggests|indicates) that\b",
            r"(?:here(?:'s| is| are)|below is|the following is) [^.:]{0,160}:",
            r"(?:here(?:'s| is)|below is) [^.:]{0,60}\b(?:passage|rewrite|version|answer)\b[^.:]{0,100}\.",
            r"(?:the )?(?:(?:rewritten|revised|new|background|final) )?"
            r"(?:passage|answer|response|text|version)(?: is)?:",
            rf"(?:{_I_AM} sorry|I apologi[sz]e)(?: for [^,.]*)?[,.](?: but\b)?",
            r"\[context \d+\]:|A:",
        ]
    )
    + r")\s*",
    re.IGNORECASE,
)
_CLOSERS = re.compile(
    r"(?<=[.!?])\s+(?:I hope (?:this|that) helps|"
    r"(?:please )?let me know if|feel free to ask|is there anything else)\b.*$",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    rf"^(?:(?:unfortunately|sorry),? (?:but )?)?(?:I (?:cannot|can't|can not|won't|will not|must decline)\b|"
    rf"{_I_AM} (?:not able|unable|not sure)\b|I (?:do not|don't) (?:have|know)\b|"
    rf"the (?:{_GIVEN} )?{_MATERIAL} (?:{_GIVEN} )?(?:does not|doesn't|do not) (?:contain|mention|provide|say)\b)",
    re.IGNORECASE,
)


def without_reasoning(reply: str) -> str:
    return _REASONING.sub("", reply).strip()


def clean(reply: str, min_words: int = 1, max_words: int | None = None) -> tuple[str, str]:
    """The text on one line, and whether it is OK, EMPTY or a REFUSAL."""
    text = " ".join(_MARKDOWN.sub("", without_reasoning(reply)).split())
    while opener := _OPENERS.match(_straight(text)):
        text = text[opener.end() : opener.end() + 1].upper() + text[opener.end() + 1 :]
    text = _CLOSERS.sub("", text)
    if text.startswith('"') and text.count('"') == 1 + text.endswith('"'):
        text = text.strip('"')
    words = text.split()
    status = REFUSAL if _REFUSAL.match(_straight(text)) else OK if len(words) >= min_words else EMPTY
    return " ".join(words[:max_words]), status


def _straight(text: str) -> str:
    return text.replace("\u2019", "'")
