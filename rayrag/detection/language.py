"""Whether a text shows signs of being in another language than English. A list or a table shows none."""

import re

import regex

_ENGLISH = frozenset(
    re.findall(r"\w+", "the and to that with it by are from this which be has not or were his their its you they been")
)
# The commonest words of the large languages in the Latin alphabet, less those that English has too.
_FOREIGN = frozenset(
    re.findall(
        r"\w+",
        "der die das und ist nicht von zu den mit sich des auf ein eine dem im auch wurde "
        "de la le les et un une du est que qui dans pour sur au pas il elle "
        "el los las y en por con una del se su es para como di che della per non sono nel gli e "
        "os da em um uma com dos foi het een van dat niet zijn op met voor "
        "og er det af til som ikke har och att av med inte jest nie na w z ve bir bu ile yang dan dari untuk ja oli",
    )
)
_LEAST_SHARE = 0.1
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")
_MARKS = ".,;:!?\"'()"


def is_foreign(text: str) -> bool:
    words = [word.strip(_MARKS) for word in text.split()]
    # A capitalised word is likely to be a name, as in an English text about a foreign place.
    foreign = sum(w in _FOREIGN or (not w.isascii() and (w.islower() or bool(_OTHER_SCRIPT.match(w)))) for w in words)
    return foreign > max(_LEAST_SHARE * len(words), 2 * sum(word.lower() in _ENGLISH for word in words))
