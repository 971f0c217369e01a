"""What a theorem must be like for a shield to come from it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from proofshield.dl import syntax as s
from proofshield.dl.errors import ParseError
from proofshield.dl.parser import parse_program
from proofshield.dl.printer import show
from proofshield.shield.derive.computable import computable_part, uncomputable
from proofshield.shield.derive.elimination import arithmetic
from proofshield.shield.derive.obstacles import faults_of_items
from proofshield.shield.derive.parts import SKIP, Claim, Parts, assigned, choice, odes_of, sequence, steps_of
from proofshield.shield.derive.roles import reshape
from proofshield.shield.errors import OutsideContract, ShieldError, refuse

OWN_SHAPE = "{ctrl; ++ fallback;} plant; learn;"


@dataclass(frozen=True)
class Roles:
    """What the text of a model cannot tell."""

    actions: tuple[str, ...] = ()
    """The variables that the agent sets. A loop of `OWN_SHAPE` needs none."""
    for_each: tuple[str, ...] = ()
    fallback: str | None = None
    """A program that sets the actions."""
    hidden: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        actions: Iterable[str | Mapping[str, float]] | None = None,
        for_each: Iterable[str] = (),
        fallback: str | None = None,
        hidden: Iterable[str] = (),
    ) -> Self:
        """`actions` may be written as a wrapper takes them: with `1/u` for an axis, or as a table of choices."""
        rows = [actions] if isinstance(actions, str) else actions or ()
        names = (name for row in rows for name in (row if isinstance(row, Mapping) else [row]))
        axes = (str(name).replace(" ", "").removeprefix("1/") for name in names)
        return cls(_names("actions", axes), _names("for_each", for_each), fallback, _names("hidden", hidden))


def _names(role: str, names: Iterable[str]) -> tuple[str, ...]:
    if not isinstance(names, Iterable | None):
        raise ShieldError(f"{role} must be a list of the model's names, not {names!r:.60}")
    return tuple(dict.fromkeys([names] if isinstance(names, str) else map(str, names or ())))


def claim_of(entry: s.Entry, assumption: s.Formula = s.TRUE) -> Claim:
    """The entry's problem, with quantifiers and programs taken out of its conditions."""
    assumptions, conclusion = [], entry.problem
    while isinstance(conclusion, s.Implies):
        assumptions.append(conclusion.left)
        conclusion = conclusion.right
    match conclusion:
        case s.Box(program, safe) if isinstance(loop := sequence(steps_of(program)), s.Loop):
            return Claim(arithmetic(s.conjoin([*assumptions, *s.conjuncts(assumption)])), arithmetic(loop), safe)
    raise OutsideContract("give the problem the form init -> [{body}*] safe", entry.problem)


def split(entry: s.Entry, claim: Claim, roles: Roles) -> Parts:
    """Take the theorem apart, or raise every reason why that fails. Unless one is given, there is `NO_FALLBACK`."""
    named = {name: arithmetic(program) for name, program in entry.programs.items()}
    own = _own_shape(claim, named)
    refuse(
        *uncomputable(claim.init, _unannotated(claim.loop.body), claim.safe),
        *(_unknown_actions(claim, roles.actions) if roles.actions or own else [_ask_for_actions(claim)]),
        *_unused(claim, "for_each", roles.for_each),
        *_unused(claim, "hidden", roles.hidden),
    )
    if (
        own
        and set(roles.actions) in (set(), set(own.actions))
        and not any(_faults_of_own_shape(own) if roles.actions else ())
    ):
        refuse(*_faults_of_own_shape(own))
        parts = replace(own, actions=roles.actions or own.actions)
    else:
        steps, learn = steps_of(claim.loop.body), steps_of(named.get("learn", SKIP))
        learn = learn if steps[len(steps) - len(learn) :] == learn else []
        parts = reshape(
            claim,
            sequence(steps[: len(steps) - len(learn)]),
            sequence(learn),
            roles.actions,
            roles.for_each,
            {*roles.hidden},
        )
    if roles.fallback is not None:
        parts = replace(parts, fallback=_read_fallback(roles.fallback, parts))
    refuse(*_faults_of_learn(parts), *faults_of_items(parts, roles.for_each))
    return replace(parts, invariant=computable_part(s.conjoin(claim.loop.invariants)))


def check_actions_are_plain(parts: Parts, roles: Roles) -> None:
    """What `ctrl` assigns is taken for the action only if that cannot be a thing of the world, such as a wall."""
    for name in (name for name in parts.actions if not roles.actions and name in s.names(parts.safe)):
        raise OutsideContract(
            f"ctrl assigns {name}, which safe reads. Say in actions which of {', '.join(parts.actions)} the agent "
            "sets. The others are readings",
            parts.ctrl,
        )


def _own_shape(claim: Claim, named: Mapping[str, s.Program]) -> Parts | None:
    if not named.keys() >= {"ctrl", "fallback", "plant"}:
        return None
    ctrl, fallback, plant, learn = (named.get(name, SKIP) for name in ("ctrl", "fallback", "plant", "learn"))
    bodies = (s.Sequence((s.Choice(order), plant, learn)) for order in ((ctrl, fallback), (fallback, ctrl)))
    if _flat(claim.loop.body) not in map(_flat, bodies):
        return None
    return Parts(claim, tuple(assigned(ctrl)), claim.init, ctrl, fallback, plant, learn, s.TRUE, claim.safe)


def _flat(program: s.Program) -> s.Program:
    """`program` without the braces that do not change its meaning."""
    if isinstance(program, s.Choice):
        options = map(_flat, program.options)
        return choice([part for each in options for part in (each.options if isinstance(each, s.Choice) else [each])])
    return sequence(list(map(_flat, steps_of(program)))) if isinstance(program, s.Sequence) else program


def _unannotated(program: s.Program) -> s.Program:
    if isinstance(program, s.ODE):
        return replace(program, invariants=())
    return s.map_children(program, _unannotated) if isinstance(program, s.Sequence | s.Choice) else program


def _ask_for_actions(claim: Claim) -> OutsideContract:
    return OutsideContract(
        f"say in actions which variables the agent sets, since the loop's body is not `{OWN_SHAPE}`. "
        f"The candidates are {', '.join(_candidates(claim)) or 'none'}",
        claim.loop,
    )


def _candidates(claim: Claim) -> list[str]:
    equations = (equation for ode in odes_of(claim.loop.body) for equation in ode.equations)
    clocks = {equation.name for equation in equations if isinstance(equation.value, s.Number)}
    return [name for name in assigned(claim.loop.body) if name not in clocks]


def _unknown_actions(claim: Claim, actions: tuple[str, ...]) -> Iterator[OutsideContract]:
    for name in (name for name in actions if name not in assigned(claim.loop.body)):
        candidates = ", ".join(_candidates(claim)) or "none"
        yield OutsideContract(f"actions names {name!r}, which the loop never assigns. The candidates are {candidates}")


def _unused(claim: Claim, role: str, names: tuple[str, ...]) -> Iterator[OutsideContract]:
    for name in (name for name in names if name not in s.names(claim.formula)):
        yield OutsideContract(f"{role} names {name!r}, which the model does not use")


def _read_fallback(text: str, parts: Parts) -> s.Program:
    try:
        program = parse_program(text if text.rstrip().endswith((";", "}")) else f"{text};")
    except ParseError as error:
        raise ShieldError(f"the fallback {text!r} is no program such as `a:=-b;`: {error.cause}") from None
    strangers = (s.names(program) - s.names(parts.claim.formula)) | (set(assigned(program)) - set(parts.actions))
    if strangers or any(isinstance(node, s.AssignAny | s.ODE | s.Loop) for node in s.walk(program)):
        raise ShieldError(
            f"the fallback `{show(program)}` must compute {', '.join(parts.actions)} from the model's variables, "
            "and set nothing else"
        )
    refuse(*uncomputable(program))
    return program


def _faults_of_own_shape(parts: Parts) -> Iterator[OutsideContract]:
    for ode in odes_of(parts.ctrl)[:1]:
        yield OutsideContract("move the ODE from ctrl to plant", ode)
    steps = [step for step in steps_of(parts.fallback) if not isinstance(step, s.Assign)]
    for step in steps[:1]:
        advice = "use only assignments such as `u:=A;`, with no test, choice or `:=*`"
        yield OutsideContract(f"fallback must always have one answer: {advice}", step)
    if not parts.actions:
        yield OutsideContract("ctrl must assign the action, as in `u:=*; ?(...);`", parts.ctrl)
    for name in sorted(s.written(parts.fallback) - s.written(parts.ctrl)):
        yield OutsideContract(f"fallback assigns {name}, which ctrl does not: move it to plant", parts.fallback)


def _faults_of_learn(parts: Parts) -> Iterator[OutsideContract]:
    for node in [node for node in s.walk(parts.learn) if isinstance(node, s.AssignAny | s.ODE)][:1]:
        yield OutsideContract("learn must compute each parameter: it cannot hold `:=*` or an ODE", node)
    for name in sorted(s.written(parts.learn) & {*parts.actions, *parts.readings, *s.written(parts.plant)}):
        yield OutsideContract(f"{name} is assigned by learn, so ctrl and plant must not change it", parts.learn)
