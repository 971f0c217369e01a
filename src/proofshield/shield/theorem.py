"""A proved theorem, with what a shield needs to know of its proof."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from proofshield.dl import syntax as s
from proofshield.dl.parser import parse_entry, parse_formula, read_bytes
from proofshield.dl.polynomial import NotSmooth
from proofshield.dl.printer import show
from proofshield.shield.derive.assumptions import assumed
from proofshield.shield.derive.computable import computable_part, uncomputable
from proofshield.shield.derive.contract import Roles, check_actions_are_plain, claim_of, split
from proofshield.shield.derive.elimination import arithmetic
from proofshield.shield.derive.fallbacks import find_fallback
from proofshield.shield.derive.formulas import has_old, pieces, without_old
from proofshield.shield.derive.hidden import blind_spots, faults_of_hidden
from proofshield.shield.derive.lemmas import confirm_reshaping, is_proved_with_patience, one_checker, verdict_on
from proofshield.shield.derive.monitor import Monitor, derive
from proofshield.shield.derive.obstacles import open_to_arrivals
from proofshield.shield.derive.parts import NO_FALLBACK, Claim, Parts, odes_of
from proofshield.shield.derive.rest import is_a_shorter_run, rest_lemmas
from proofshield.shield.errors import OutsideContract, ShieldWarning, refuse
from proofshield.verify.errors import ProofError
from proofshield.verify.record import ProofRecord

_FINDINGS = ("loop_invariant", "actions", "fallback", "assumption", "rests", "caveats", "hidden", "admits")


@dataclass(frozen=True)
class Theorem:
    model: bytes = field(repr=False)
    entry: str
    judges: tuple[str, ...]
    invariants: tuple[tuple[str, ...], ...]
    """The differential invariants of each ODE in the problem, in reading order."""
    for_each: tuple[str, ...]
    loop_invariant: str | None = None
    """None stands for the loop's whole annotation."""
    actions: tuple[str, ...] = ()
    """As the user named them."""
    fallback: str | None = None
    """One that was found or proposed, if the model has none of its own."""
    assumption: str | None = None
    """What the proof added to `init`."""
    rests: bool = False
    """Whether the theorem was proved to survive vehicles that come to rest within a step."""
    hidden: tuple[str, ...] = ()
    admits: bool = False
    """Whether it was proved from any state of the loop invariant, so that obstacles may appear."""
    caveats: tuple[str, ...] = field(default=(), compare=False)
    """What whoever builds a shield on it should know."""
    path: str = field(default="<saved model>", compare=False)

    @classmethod
    def proved_by(cls, proof: ProofRecord, model: Path, roles: Roles) -> Self:
        """Prove all else that a shield needs, or raise `Unshieldable`."""
        content = read_bytes(model)
        if hashlib.sha256(content).hexdigest() != proof.model_sha256:
            raise ProofError(f"{model} is not the text that was proved: prove it again")
        entry = parse_entry(content, proof.entry, str(model))
        unproved_monitor(entry, roles)
        with _refusing(entry), one_checker():
            proof = _with_invariants(proof, entry)
            theorem = cls(
                content,
                proof.entry,
                tuple(proof.judges),
                _by_ode(entry, proof.differential_invariants),
                roles.for_each,
                proof.loop_invariant or show(s.TRUE),
                roles.actions,
                assumption=proof.assumption,
                hidden=roles.hidden,
                path=str(model),
            )
            parts = theorem.monitor.parts
            if parts.readings and (proof.loop_invariant is None or has_old(parts.invariant)):
                raise OutsideContract(
                    f"{', '.join(parts.readings)} may change between steps, which the shield can allow only under a "
                    "loop invariant without `old` that the embedded checker has proved"
                )
            if roles.for_each and _admits_arrivals(parts, entry):
                theorem = replace(theorem, admits=True)
            confirm_reshaping(theorem.monitor.parts, entry.hints)
            if roles.fallback is not None or parts.fallback == NO_FALLBACK:
                theorem = theorem._with_fallback(entry, roles)
            parts = theorem.monitor.parts
            rests = not parts.rests and any(is_proved_with_patience(lemma, entry.hints) for lemma in rest_lemmas(parts))
            caveats = (*_assumptions(theorem.monitor, may_refuse=True), *blind_spots(theorem.monitor))
        if proof.loop_invariant is None:
            caveats += (
                "the model monitor checks no @invariant, since KeYmaera X does not tell which ones its proof used, "
                "and the embedded checker found no proof",
            )
        invariants = tuple(
            (*found, *_first_integrals(ode))
            for ode, found in zip(odes_of(entry.problem), theorem.invariants, strict=True)
        )
        return replace(theorem, invariants=invariants, rests=rests, caveats=caveats)

    def _with_fallback(self, entry: s.Entry, roles: Roles) -> Self:
        proposed = None if roles.fallback is None else unproved_monitor(entry, roles).parts.fallback
        fallback, proof = find_fallback(self.monitor, proposed, entry.hints)
        invariants = self.invariants
        if proof:  # The runs that the fallback adds may not keep all that the others do.
            kept = zip(invariants, _by_ode(entry, proof.invariants), strict=True)
            invariants = tuple(tuple(text for text in first if text in second) for first, second in kept)
        return replace(self, fallback=show(fallback), invariants=invariants)

    @classmethod
    def from_header(cls, header: dict[str, Any], model: bytes, path: str = "<saved model>") -> Self:
        """What format 1 did not record is found out again."""
        invariants = tuple(map(tuple, header["differential_invariants"]))
        theorem = cls(model, header["entry"], tuple(header["judges"]), invariants, tuple(header["for_each"]), path=path)
        if header["format"] > 1:
            found: dict[str, Any] = {
                name: tuple(v) if isinstance(v, list) else v for name, v in header["findings"].items()
            }
            return replace(theorem, **found)
        problem = parse_entry(model, theorem.entry, path).problem
        if any(isinstance(node, s.Loop) and node.invariants[1:] for node in s.walk(problem)):
            theorem = replace(theorem, loop_invariant=verdict_on(problem).loop_invariant)
        return replace(theorem, caveats=_assumptions(theorem.monitor, may_refuse=False))

    def header(self) -> dict[str, Any]:
        return {
            "entry": self.entry,
            "model_sha256": self.sha256,
            "judges": self.judges,
            "differential_invariants": self.invariants,
            "for_each": self.for_each,
            "findings": {name: getattr(self, name) for name in _FINDINGS},
        }

    def warn(self) -> None:
        for caveat in self.caveats:
            warnings.warn(f"{self.entry!r}: {caveat}", ShieldWarning, stacklevel=4)

    @property
    def assumptions(self) -> list[str]:
        """What the guarantee rests on, beyond the theorem as it is written."""
        added = [f"{self.assumption} holds at the start, which is checked at each reset"] if self.assumption else []
        return [*added, *self.caveats]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.model).hexdigest()

    @property
    def monitor(self) -> Monitor:
        return _monitor(self)


def unproved_monitor(entry: s.Entry, roles: Roles) -> Monitor:
    """The monitors as the annotations give them. Making them finds each fault of shape, with no proof."""
    with _refusing(entry):
        parts = split(entry, claim_of(entry), roles)
        check_actions_are_plain(parts, roles)
        monitor = derive(parts, lambda ode: (), entry.constants, roles.for_each, roles.hidden)
        refuse(*faults_of_hidden(monitor))
        return monitor


def _admits_arrivals(parts: Parts, entry: s.Entry) -> bool:
    """Whether the theorem holds from any state of the invariant. The proof may have kept more of `init` than that."""
    opened = open_to_arrivals(parts)
    loop = replace(parts.claim.loop, invariants=(without_old(parts.invariant),))
    is_same = set(s.conjuncts(parts.init)) <= set(s.conjuncts(opened.init))
    return is_same or is_proved_with_patience(Claim(opened.init, loop, parts.safe).formula, entry.hints)


@contextmanager
def _refusing(entry: s.Entry) -> Iterator[None]:
    try:
        yield
    except OutsideContract as problem:
        raise problem.located(entry) from None
    except RecursionError:
        raise OutsideContract("its assignments build terms that nest too deeply").located(entry) from None


def _with_invariants(proof: ProofRecord, entry: s.Entry) -> ProofRecord:
    """The invariants of a proof of the claim as the shield reads it. Only the embedded checker tells which it used."""
    is_rewritten = arithmetic(entry.problem) != entry.problem
    if proof.loop_invariant is not None and not is_rewritten:
        return proof
    claim = claim_of(entry, parse_formula(proof.assumption or "true"))
    verdict = verdict_on(claim.formula, hints=tuple(entry.hints))
    if verdict.status != "proved" and is_rewritten:
        raise OutsideContract(
            f"write its conditions without quantifiers and programs. Eliminating them gave no proof: {verdict.detail}"
        )
    if verdict.status == "refuted":
        raise ProofError(f"{entry.path}: {entry.name!r} is refuted by the embedded checker: {verdict.detail}")
    if verdict.status != "proved":
        return replace(proof, differential_invariants={})
    return replace(proof, differential_invariants=verdict.invariants, loop_invariant=verdict.loop_invariant)


def _first_integrals(ode: s.ODE) -> list[str]:
    """Where no rate is steady, nothing tells how long a step took, but what the ODE conserves can still be checked."""
    if any(s.names(equation.value).isdisjoint(s.written(ode)) for equation in ode.equations):
        return []
    from proofshield.verify.search.candidates import conserved

    with suppress(NotSmooth):
        return list(map(show, conserved(ode)))
    return []


def _assumptions(monitor: Monitor, may_refuse: bool) -> tuple[str, ...]:
    """A sentence for each part of `safe` that the model only assumes. With `may_refuse`, that must not be all of it."""
    found = assumed(monitor)
    because = "holds only because plant assumes it, in an evolution domain or a test"
    if may_refuse and found and found == pieces(monitor.parts.safe):
        raise OutsideContract(
            f"`{show(monitor.parts.safe)}` {because}. The model thus leaves out the runs that crash, and its guard "
            "need not prevent them. Take the assumption out, and let the tests in ctrl keep the system safe",
            monitor.parts.safe,
        )
    return tuple(f"`{show(piece)}` {because}, so the shield does nothing to keep it" for piece in found)


@lru_cache(maxsize=32)
def _monitor(theorem: Theorem) -> Monitor:
    entry = parse_entry(theorem.model, theorem.entry, theorem.path)
    invariants = dict(zip(odes_of(entry.problem), theorem.invariants, strict=True))
    with _refusing(entry):
        claim = claim_of(entry, parse_formula(theorem.assumption or "true"))
        parts = split(entry, claim, Roles(theorem.actions, theorem.for_each, theorem.fallback, theorem.hidden))
        if theorem.loop_invariant is not None:
            parts = replace(parts, invariant=parse_formula(theorem.loop_invariant))
            refuse(*uncomputable(parts.invariant))
        parts = open_to_arrivals(parts) if theorem.admits else parts
        parts = replace(parts, rests=theorem.rests or is_a_shorter_run(parts))
        return derive(
            parts,
            lambda ode: [computable_part(parse_formula(text)) for text in invariants.get(ode, ())],
            entry.constants,
            theorem.for_each,
            theorem.hidden,
        )


def _by_ode(entry: s.Entry, invariants: Mapping[str, Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(invariants.get(show(ode), ())) for ode in odes_of(entry.problem))
