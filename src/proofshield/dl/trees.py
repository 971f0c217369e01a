"""From text to parse trees."""

import re
import sys
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import lark
from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from proofshield.cache import Kept
from proofshield.dl.errors import MAX_DEPTH, MAX_NODES, BlankError, ParseError
from proofshield.dl.sections import Section
from proofshield.dl.syntax import Position

# The LALR stack holds a few symbols for each level of nesting.
_MAX_STACK = 6 * MAX_DEPTH
_TERMINALS = {"NAME": "a name", "NUMBER": "a number", "STRING": "a quoted text", "_END": "End.", "TACTIC": "Tactic"}


def position(item: Any) -> Position:
    """Where a token or a parse tree starts."""
    source = item.meta if isinstance(item, Tree) else item
    return Position(source.line, source.column)


def parts(tree: Tree[Token], *kinds: str) -> list[Any]:
    """The children that are made by one of these rules or terminals."""
    return [part for part in tree.children if (part.data if isinstance(part, Tree) else part.type) in kinds]


class Parsed(NamedTuple):
    """A section that has been parsed."""

    text: str
    tree: Tree[Token]
    old: list[Token]
    """The tokens that only KeYmaera X 4 knows. The tree leaves most of them out."""
    auxiliaries: set[str]
    """The names that end in `_` and that a program writes."""


def parse(section: Section, rule: str) -> Parsed:
    """Read a section by one rule of the grammar."""
    text = section.text
    parser = _grammar().parse_interactive(text, rule)
    counter = parser.lexer_thread.state.line_ctr  # type: ignore[union-attr]
    counter.line, counter.column = section.at
    counter.line_start_pos = 1 - section.at.column
    old: list[Token] = []
    auxiliaries: set[str] = set()
    previous = token = Token("", "")
    try:
        in_block = 0
        for following in parser.iter_parse():
            previous, token = token, following
            in_block = 0 if token.type == "_END" else in_block + 1
            if in_block > MAX_NODES:
                raise ParseError(f"a block is longer than the limit of {MAX_NODES:,} symbols", position(token))
            if len(parser.parser_state.state_stack) > _MAX_STACK:
                raise ParseError(f"nested deeper than the limit of {MAX_DEPTH} levels", position(token))
            if token.type == "SLASH" and text.startswith("/*", token.start_pos):
                raise ParseError("this comment is never closed", position(token))
            if token.type.startswith("_OLD_") or token.type == "PLACEHOLDER":
                old.append(token)
            elif token in (":=", "'") and previous.type == "NAME" and previous.endswith("_"):
                auxiliaries.add(str(previous))
        return Parsed(text, parser.feed_eof(), old, auxiliaries)
    except UnexpectedCharacters as error:
        word = re.match(r"[a-zA-Z]\w{0,40}", text[error.pos_in_stream :], re.ASCII)
        cause = f"character {error.char!r} (U+{ord(error.char):04X})"
        if word:
            cause = f"name {word[0]!r}: a name is letters and digits, and may end in _ or in an index such as _1"
        raise ParseError(f"unexpected {cause}", Position(error.line, error.column)) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            found, at = "end of file" if section.is_last else "start of an entry", section.end
        else:
            found, at = repr(str(error.token)[:30]), position(error.token)
            if text.startswith("/*", error.token.start_pos):
                raise ParseError("this comment is never closed", at) from None
            if error.token == "Tactic":
                raise ParseError("this tactic is never closed, or a quote or comment in it is not", at) from None
            for near in (previous if token is error.token else token, error.token):
                if near.type == "_HOLE":
                    raise BlankError("this blank has to be filled in", position(near)) from None
        raise ParseError(f"unexpected {found}; expected {_expected(parser.accepts(), rule)}", at) from None


@cache
def _grammar() -> Lark:
    """Building the parser's tables takes longer than reading most models, so they are kept."""
    rules = ["preamble", "entry", "unnamed", "expression", "program"]
    options = {"parser": "lalr", "start": rules, "propagate_positions": True}
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")

    def build() -> bytes:
        Lark(grammar, **options).save(tables := BytesIO())
        return tables.getvalue()

    kept = Kept("grammars", f"{sys.version} {lark.__version__} {options} {grammar}")
    return Lark.load(BytesIO(kept.read_or_make(build)))


def _expected(terminals: set[str], rule: str) -> str:
    patterns = {t.name: t.pattern.value for t in _grammar().terminals if t.pattern.type == "str"}
    words = {_TERMINALS.get(name) or patterns.get(name) for name in terminals if not name.startswith(("_HOLE", "_OLD"))}
    if "$END" in terminals and rule in ("preamble", "entry"):
        words.add("an entry")
    return " or ".join(sorted(word for word in words if word and word.isascii())) or "the end of the file"
