"""Verdicts that are kept on disk, so that nothing is proved twice by the same judges."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

from proofshield.cache import Kept
from proofshield.verify.verdict import Verdict

_PACKAGE = Path(__file__).parents[1]


def remembered(question: object, answer: Callable[[], Verdict], *, failures: bool = False) -> Verdict:
    """`answer()`, or what it gave before. The `repr` of `question` must tell all that the verdict depends on.

    With `failures`, a verdict other than `proved` is kept too, unless time ran out.
    """
    kept = Kept("proofs", f"{_checker()} {question!r}")
    if content := kept.read():
        return Verdict(**json.loads(content))
    verdict = answer()
    if verdict.status == "proved" or verdict.assumption or (failures and not verdict.interrupted):
        kept.write(json.dumps(asdict(replace(verdict, files={}))).encode())
    return verdict


@cache
def _checker() -> str:
    """Stands for the code that reads and checks a proof."""
    files = sorted(path for part in ("dl", "verify") for path in (_PACKAGE / part).rglob("*.py"))
    sources = [path.read_bytes() for path in (*files, _PACKAGE / "dl" / "grammar.lark")]
    return hashlib.sha256(repr((sources, version("z3-solver"))).encode()).hexdigest()
