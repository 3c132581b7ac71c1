"""Articles from a MediaWiki XML dump, and their running prose."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

from rayrag.corpus.files import open_bytes
from rayrag.corpus.records import Document
from rayrag.errors import UserError
from rayrag.storage.location import Location

_END_MATTER = re.compile(
    r"^==\s*(see also|references|notes|footnotes|further reading|external links|bibliography)\s*==",
    re.IGNORECASE | re.MULTILINE,
)
_REFERENCES = re.compile(r"<ref[^<>]*/>|<ref[^<>]*>.*?</ref>", re.IGNORECASE | re.DOTALL)
_NOT_PROSE = {"ref", "table", "gallery", "math", "timeline", "imagemap", "score", "source", "syntaxhighlight"}
_NOT_ARTICLES = ("file:", "image:", "category:")
_INLINE_TEMPLATES = {"lang", "nowrap", "transl", "small", "sic", "math", "mvar", "val"}
_SIGN_TEMPLATES = {"ndash": "\u2013", "mdash": "\u2014", "snd": " \u2013 ", "nbsp": " ", "'s": "'s"}
_LIST_MARK = "\0"


def read_articles(file: Location) -> Iterator[Document]:
    with open_bytes(file) as stream:
        try:
            events = ElementTree.iterparse(stream, events=("start", "end"))
            _, root = next(events)
            if not root.tag.endswith("mediawiki"):
                raise UserError(f"{file} is XML, but not a MediaWiki dump")
            for event, page in events:
                if event != "end" or page.tag.rpartition("}")[2] != "page":
                    continue
                if page.findtext("{*}ns", "0") == "0" and page.find("{*}redirect") is None:
                    revisions = page.findall("{*}revision/{*}text")
                    text = revisions[-1].text if revisions else None
                    yield Document(page.findtext("{*}id", ""), page.findtext("{*}title", ""), text or "", True)
                root.clear()
        except ElementTree.ParseError as error:
            raise UserError(f"{file} is not well-formed XML: {error}") from None


def prose(wikitext: str) -> str:
    """Paragraphs only. Marks and holes that markup leaves behind would tell a detector who wrote the text."""
    body = _REFERENCES.sub("", _END_MATTER.split(wikitext)[0])
    text = _render(mwparserfromhell.parse(re.sub(r"'{2,}", "", body), skip_style_tags=True))
    lines = (line for line in text.splitlines() if not line.lstrip().startswith((_LIST_MARK, "|", "{|", "!")))
    text = " ".join(re.sub(rf"__[A-Z]+__|{_LIST_MARK}", "", " ".join(lines)).split())
    text = re.sub(r"\([ ,;:]+", "(", text)
    text = re.sub(r"[ ,;:]+\)", ")", text)
    return re.sub(r" ?\(\)| (?=[,.;:] )", "", text)


def _render(code: Wikicode | None) -> str:
    return "".join(map(_render_node, code.nodes)) if code else ""


def _render_node(node: nodes.Node) -> str:
    match node:
        case nodes.Text():
            return str(node)
        case nodes.HTMLEntity():
            return str(node.normalize())
        case nodes.Wikilink() if not str(node.title).strip(" :").lower().startswith(_NOT_ARTICLES):
            return _render(node.text or node.title)
        case nodes.ExternalLink():
            return _render(node.title)
        case nodes.Tag() if node.wiki_markup in ("*", "#", ";", ":"):
            return _LIST_MARK
        case nodes.Tag() if str(node.tag).lower() not in _NOT_PROSE:
            return _render(node.contents) or " "
        case nodes.Template():
            return _render_template(node)
    return ""


def _render_template(template: nodes.Template) -> str:
    name = str(template.name).strip().lower()
    if name != "convert" and name not in _INLINE_TEMPLATES:
        return _SIGN_TEMPLATES.get(name, "")
    values = [_render(parameter.value).strip() for parameter in template.params if not parameter.showkey]
    if name == "convert":
        is_range = len(values) > 3 and values[2][:1].isdigit()
        return " ".join(values[: 4 if is_range else 2])
    return values[-1] if values else ""
