"""Reading KeYmaera X archives. Only `ParseError` escapes from here."""

import re
from functools import lru_cache
from pathlib import Path

from proofshield.dl import upgrade
from proofshield.dl.elaborate import HOLE, Elaborator
from proofshield.dl.errors import MAX_BYTES, BlankError, ParseError
from proofshield.dl.hints import Hints
from proofshield.dl.sections import UNNAMED, Section, split
from proofshield.dl.symbols import Budget, Symbols
from proofshield.dl.syntax import Entry, Formula, Position, Predicate, Program, Tactic, Term, walk
from proofshield.dl.trees import parse, parts

_TACTIC = re.compile(r'Tactic\s*(?:"((?>(?:\\"|[^"])*))")?\s*[.;]?(.*)End\.', re.DOTALL)


def read_bytes(path: Path | str) -> bytes:
    """The file's content, or enough of it to tell that it is too large."""
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ParseError(f"cannot read it: {error.strerror}", path=str(path)) from error


def read_archive(path: Path | str) -> list[Entry]:
    """The entries of a file that can be read. If none can, the first one's error is raised."""
    return parse_archive(read_bytes(path), str(path))


def read_entry(path: Path | str, name: str | None = None) -> Entry:
    """The entry called `name`, or the file's only one."""
    return parse_entry(read_bytes(path), name, str(path))


def parse_archive(content: str | bytes, path: str = "<text>") -> list[Entry]:
    """The entries of an archive that can be read. If none can, the first one's error is raised."""
    found = parse_entries(content, None, path)
    if isinstance(found[0], ParseError) and not any(isinstance(entry, Entry) for entry in found):
        raise found[0]
    return [entry for entry in found if isinstance(entry, Entry)]


@lru_cache(maxsize=32)
def parse_entry(content: str | bytes, name: str | None = None, path: str = "<text>") -> Entry:
    """The one entry called `name`, or the archive's only one. No other entry is parsed."""
    archive = _Archive(content, path)
    sections = archive.select(name)
    if len(sections) > 1 and name is not None:
        cause = f"{len(sections)} entries are named {name!r}: ask for {name + '#1'!r}, {name + '#2'!r} and so on"
        raise ParseError(cause, sections[1].at, path)
    if len(sections) != 1:
        cause = "name one entry" if name is None else f"no entries are named {name!r}"
        raise ParseError(f"{cause}; it has {', '.join(repr(section.name) for section in archive.sections)}", path=path)
    if isinstance(found := archive.read(sections[0], name), ParseError):
        raise found
    return found


def parse_entries(content: str | bytes, name: str | None = None, path: str = "<text>") -> list[Entry | ParseError]:
    """Each entry, or each one called `name`, with its definitions expanded. A faulty entry gives its error instead."""
    archive = _Archive(content, path)
    return [archive.read(section, name) for section in archive.select(name)]


def parse_formula(text: str) -> Formula:
    """A formula by itself. Its variables need no declaration."""
    return Elaborator(Symbols.open(), Budget()).formula(parse(Section(text), "expression").tree)


def parse_term(text: str) -> Term:
    """A term by itself. Its variables need no declaration."""
    return Elaborator(Symbols.open(), Budget()).term(parse(Section(text), "expression").tree)


def parse_program(text: str) -> Program:
    """A program by itself. Its variables need no declaration."""
    return Elaborator(Symbols.open(), Budget()).program(parse(Section(text), "program").tree)


class _Archive:
    """A file whose shared block has been read, and whose entries have only been found."""

    def __init__(self, content: str | bytes, path: str) -> None:
        self._path, self._budget, self._rule = path, Budget(), "entry"
        try:
            preamble, *self.sections = split(_decode(content))
            if not self.sections and re.search(r"\bProblem\b", preamble.text):
                preamble, self.sections, self._rule = Section(""), [preamble], "unnamed"
            self._preamble = parse(preamble, "preamble")
            if not self.sections:
                raise ParseError('no entry: expected ArchiveEntry "name" ... End.', preamble.end)
            self._ambiguous_sign = upgrade.ambiguous_sign(self._preamble.tree)
            self._shared = Symbols(parts(self._preamble.tree, "shared"), is_old=bool(self._preamble.old))
            self._shared_source = upgrade.shared_definitions(self._preamble)
        except ParseError as error:
            raise ParseError(error.cause, error.at, path) from None

    def select(self, name: str | None) -> list[Section]:
        """The entries called `name`. Failing that, `name#2` is the second one of its name."""
        found = [section for section in self.sections if name in (None, section.name)]
        if not found and (numbered := re.fullmatch(r"(.*)#([1-9][0-9]{0,5})", name or "", re.DOTALL)):
            return [section for section in self.sections if section.name == numbered[1]][int(numbered[2]) - 1 :][:1]
        return found

    def read(self, section: Section, name: str | None) -> Entry | ParseError:
        """An entry keeps the name that it was asked for by, so that this name finds it again."""
        name = section.name if name is None else name
        try:
            return self._elaborate(section, name)
        except BlankError as error:
            source = f'Exercise "{UNNAMED}"\nProblem {HOLE} End.'
            return Entry(name, Predicate(HOLE, (), at=error.at), {}, (), (), path=self._path, source=source)
        except ParseError as error:
            return ParseError(error.cause, error.at, self._path, name)

    def _elaborate(self, section: Section, name: str) -> Entry:
        self._budget.spend(len(self._shared_source) // 100, section.at)
        entry = parse(section, self._rule)
        is_old = bool(entry.old or self._preamble.old) or self._rule == "unnamed"
        if is_old and (at := self._ambiguous_sign or upgrade.ambiguous_sign(entry.tree)):
            raise ParseError("KeYmaera X 4 and 5 disagree on how far this minus sign reaches: add parentheses", at)
        (problem,) = parts(entry.tree, "problem")
        auxiliaries = entry.auxiliaries | self._preamble.auxiliaries
        symbols = Symbols(parts(entry.tree, "definitions", "variables"), self._shared, auxiliaries, is_old)
        elaborator = Elaborator(symbols, self._budget)
        for defined in symbols.own:
            elaborator.expand(defined)
        formula = elaborator.formula(problem.children[0])
        if elaborator.has_blank:
            # The checker would pass over a blank in an annotation.
            blanks = (Predicate(HOLE, (), at=node.at) for node in walk(formula) if getattr(node, "name", "") == HOLE)
            formula = next(blanks, formula)
        matches = [match for token in parts(entry.tree, "TACTIC") if (match := _TACTIC.fullmatch(token))]
        tactics = tuple(Tactic(match[1] or "", match[2].strip()) for match in matches)
        # Verdicts are remembered by the source and carry the name, so the source has to tell `a#1` from `a#2`.
        number = "" if name == section.name else f"/* {name.removeprefix(section.name)} */\n"
        return Entry(
            name=name,
            problem=formula,
            programs={defined: body for defined, body in elaborator.expanded.items() if isinstance(body, Program)},
            constants=symbols.named("constant"),
            variables=symbols.named("variable"),
            tactics=tactics,
            path=self._path,
            source=number + upgrade.source(self._shared_source, entry, symbols),
            hints=Hints(tactics, elaborator) if tactics else (),
        )


def _decode(content: str | bytes) -> str:
    if len(content) > MAX_BYTES:
        raise ParseError(f"larger than the limit of {MAX_BYTES:,} bytes", Position(1, 1))
    try:
        text = content.decode() if isinstance(content, bytes) else content
    except UnicodeDecodeError as error:
        at = Section(error.object[: error.start].decode()).end
        raise ParseError("not UTF-8 text: save it as UTF-8", at) from None
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
