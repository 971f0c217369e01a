"""Shields for tests. Each model is proved once per process."""

import tempfile
from functools import cache
from pathlib import Path

from proofshield import Shield
from proofshield.dl.parser import parse_archive
from proofshield.dl.syntax import ODE, walk
from proofshield.shield.theorem import Theorem

PROOFS = Path(__file__).parents[2] / "proofs"
CACC = {"T": 0.1, "k": 2, "A": 10, "B": 10}
ORBIT = {"T": 0.1, "k": 2, "A": 2, "B": 2, "buffer": 0.5, "rmin": -1, "rmax": 1}
BRAKING = {**ORBIT, "A": 0.5, "B": 0.5, "tight": 0.25}


@cache
def _theorem(text, values, for_each, hidden=()):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "model.kyx")).write_text(text)
        return Shield.from_model(path, dict(values), for_each=for_each, hidden=hidden).theorem


def proved(text, values=None, for_each=(), hidden=(), **options):
    return Shield(_theorem(text, tuple((values or {}).items()), for_each, hidden), values, **options)


def unproved(text, values=None, for_each=(), hidden=(), rests=False, **options):
    """Goes round the proof, to test the compiler on any formula and to show what a false model would do."""
    (entry,) = parse_archive(text)
    invariants = tuple(() for node in walk(entry.problem) if isinstance(node, ODE))
    theorem = Theorem(text.encode(), entry.name, (), invariants, for_each, hidden=hidden, admits=True, rests=rests)
    return Shield(theorem, values, **options)


def _built_in(name, defaults, for_each, values, options):
    theorem = _theorem((PROOFS / f"{name}.kyx").read_text(), tuple(defaults.items()), for_each)
    return Shield(theorem, {**defaults, **(values or {})}, **options)


def cacc(values=None, **options):
    return _built_in("cacc", CACC, (), values, options)


def orbit(values=None, **options):
    return _built_in("orbit", ORBIT, ("ox", "oy"), values, options)


def braking(values=None, **options):
    return _built_in("braking", BRAKING, ("ox", "oy"), values, options)


def model(ctrl, fallback="u:=0;", plant="x:=x+u;", learn=None, invariant="x<=10", variables="x, u", constants=""):
    """A model that starts in its invariant and claims to keep it."""
    return f"""Theorem "Test" Definitions import kyx.math.{{abs,min,max}}; {f"Real {constants};" if constants else ""}
      HP ctrl ::= {{ {ctrl} }}; HP fallback ::= {{ {fallback} }}; HP plant ::= {{ {plant} }};
      {f"HP learn ::= {{ {learn} }};" if learn else ""} End.
    ProgramVariables Real {variables}; End.
    Problem {invariant} -> [{{ {{ctrl; ++ fallback;}} plant; {"learn;" if learn else ""} }}*@invariant({invariant})]
      ({invariant}) End. End."""


def pose(**changes):
    """The robot at rest at the origin, with one far obstacle."""
    return {"x": 0.0, "y": 0.0, "dx": 1.0, "dy": 0.0, "v": 0.0, "r": 0.5, "ox": [50.0], "oy": [0.0], **changes}
