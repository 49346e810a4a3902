# SPDX-License-Identifier: MIT
"""`.. header:: vaccel/NAME.h` shows a public header in its own order.

A call that needs only a sentence has a plain comment, which kernel-doc would leave out.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from docutils.nodes import Node
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

INCLUDE = Path(__file__).resolve().parents[1] / "include"
# A comment at the margin, and the declarations between it and the next comment.
PART = re.compile(r"^/\*(.*?)\*/\n(.*?)(?=^/\*|\Z)", re.MULTILINE | re.DOTALL)
DECLARATION = re.compile(r"^(#define VACCEL_(?:.*\\\n)*.*|(?!struct \w+;)[a-z][^{};]*;)", re.M)


def declarations(code: str) -> Iterator[str]:
    for declaration in DECLARATION.findall(code):
        text = " ".join(declaration.rstrip(";").split())
        if text.startswith("typedef"):
            text = text.removeprefix("typedef ").replace("VACCEL_HANDLE", "uint64_t")
            yield f".. c:type:: {text}"
        elif not text.startswith("#"):
            yield f".. c:function:: {text}"
        elif not re.search(r"_(H|DECLS|HANDLE)$", name := re.match(r"\w+(\(.*?\))?", text[8:])[0]):
            yield f".. c:macro:: {name}"


def paragraphs(name: str) -> Iterator[str]:
    for comment, code in PART.findall((INCLUDE / name).read_text()):
        first, _, rest = code.partition("\n\n")
        source = f".. kernel-doc:: /include/{name}"
        if title := re.match(r"\*\s+\* DOC: (.*)", comment):
            yield f"{source}\n   :doc: {title[1]}\n   :no-header:"
            rest = code
        elif symbol := re.match(r"\*\s+\* (?:struct |enum )?(\w+)", comment):
            yield f"{source}\n   :symbols: {symbol[1]}"
        elif "SPDX" not in comment and (described := list(declarations(first))):
            text = " ".join(re.sub(r"^ \*", "", comment, flags=re.MULTILINE).split())
            yield from described
            yield "   " + re.sub(r"@(\w+)", r"``\1``", re.sub(r"\*(?=@)", "", text))
        yield from declarations(rest)


class Header(SphinxDirective):
    required_arguments = 1

    def run(self) -> list[Node]:
        self.env.note_dependency(str(INCLUDE / self.arguments[0]))
        text = "\n\n".join(paragraphs(self.arguments[0]))
        return self.parse_text_to_nodes(text, allow_section_headings=True)


def setup(app: Sphinx) -> None:
    app.add_directive("header", Header)
