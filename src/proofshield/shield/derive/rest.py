"""Vehicles that come to rest within a step.

With `v>=0` in its domain, an ODE ends when the vehicle stops. A simulator goes on: the vehicle stands, the clock runs,
and others move. The monitor accepts that only if the theorem still holds then.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.dl.binding import free_variables
from proofshield.dl.polynomial import ONE, ZERO, Polynomial
from proofshield.shield.derive.flows import Flow
from proofshield.shield.derive.formulas import after, is_after, pieces, symbols, without_old
from proofshield.shield.derive.parts import SKIP, Parts, choice, odes_of, sequence, steps_of

_MOST_VEHICLES = 3


class Vehicle(NamedTuple):
    speed: str
    variables: frozenset[str]
    """All that stands still with it."""


class Stops(NamedTuple):
    """The plant's ODE, and what may come to rest in it."""

    ode: s.ODE
    clock: str
    vehicles: tuple[Vehicle, ...]

    def others(self, vehicle: Vehicle) -> set[str]:
        return s.written(self.ode) - vehicle.variables - {self.clock}


def stops_in(plant: s.Program) -> Stops | None:
    if len(odes := set(odes_of(plant))) != 1:
        return None
    (ode,) = odes
    rates = {equation.name: equation.value for equation in ode.equations}
    clocks = [name for name, rate in rates.items() if rate == ONE and name not in symbols(rates.values())]
    bounds = pieces(ode.domain)
    vehicles = tuple(
        _vehicle(name, rates)
        for name, rate in rates.items()
        if s.names(rate) & rates.keys() <= {name} and name not in clocks
        if s.Compare(">=", s.Var(name), ZERO) in bounds or s.Compare("<=", ZERO, s.Var(name)) in bounds
    )
    are_apart = all(a.variables.isdisjoint(b.variables) for a, b in combinations(vehicles, 2))
    return Stops(ode, clocks[0], vehicles) if clocks and are_apart and 0 < len(vehicles) <= _MOST_VEHICLES else None


def _vehicle(speed: str, rates: Mapping[str, s.Term]) -> Vehicle:
    def standing(zero: set[str]) -> set[str]:
        """The variables whose rates vanish with these."""
        values = dict.fromkeys(zero, ZERO)
        return {name for name, rate in rates.items() if not Polynomial.of(s.substitute(rate, values))}

    # A turning rate that grows with the acceleration is a speed too, and ends with it.
    acceleration = s.names(rates[speed]) if isinstance(rates[speed], s.Var) else set()
    speeds = {speed} | (standing(acceleration) - standing(set()))
    return Vehicle(speed, frozenset(speeds | (standing(speeds) - standing(set()))))


def is_a_shorter_run(parts: Parts) -> bool:
    """Whether nothing else moves and nothing reads the clock, so that the step is the model's run up to the stop."""
    if (stops := stops_in(parts.plant)) is None:
        return False
    later = [parts.invariant, parts.safe, parts.learn, parts.ctrl, parts.fallback, parts.sensing]
    is_unread = stops.clock not in symbols(later) | free_variables(parts.plant) and _ends_with(parts.plant, stops.ode)
    return is_unread and not stops.others(stops.vehicles[0])


def rest_lemmas(parts: Parts) -> list[s.Formula]:
    """Each is enough. The first, if there are two, is that the invariant lasts once some vehicles stand."""
    if (stops := stops_in(parts.plant)) is None:
        return []
    found = [replace(parts, plant=_replaced(parts.plant, stops)).theorem()]
    invariant = without_old(parts.invariant)
    if parts.learn == SKIP and _ends_with(parts.plant, stops.ode) and invariant == parts.invariant:
        groups = [group for size in range(len(stops.vehicles)) for group in combinations(stops.vehicles, size + 1)]
        standing = choice([sequence([*map(_stands, group), _without(stops.ode, group)]) for group in groups])
        found.insert(0, s.Implies(s.And((*parts.claim.steady_facts, invariant)), s.Box(standing, invariant)))
    return found


def allow_for(stops: Stops, formulas: Sequence[s.Formula]) -> tuple[s.Formula, ...]:
    """The conditions of a step, with each vehicle moving only `until_rest(t,v,a)`: for `t`, or until `v+a*t` is 0."""
    clock, changed = after(stops.clock), list(formulas)
    derived = [index for index, formula in enumerate(formulas) if _is_derived(formula, stops)]
    for vehicle in stops.vehicles:
        speed, own, others = (
            s.Var(after(vehicle.speed)),
            set(map(after, vehicle.variables)),
            set(map(after, stops.others(vehicle))),
        )
        coupled = [after(each.name) for each in stops.ode.equations if vehicle.speed in s.names(each.value)]
        for index in (index for index in derived if s.names(formulas[index]).isdisjoint(own)):
            changed[index] = s.Or((changed[index], s.Compare("=", speed, ZERO)))
        if any(each.name == vehicle.speed and each.name in s.names(each.value) for each in stops.ode.equations):
            for index, formula in enumerate(formulas):  # As under drag: no term tells the time of the stop.
                if isinstance(formula, Flow) and vehicle.speed in formula.system.rates:
                    changed[index] = formula.or_stops(vehicle.speed)
                elif s.names(formula) & own and s.names(formula) & {clock, *others}:
                    changed[index] = s.Or((changed[index], s.Compare("=", speed, ZERO)))
            continue
        solutions = [
            each.right for each in formulas if isinstance(each, s.Compare) and (each.op, each.left) == ("=", speed)
        ]
        for solution in [each for each in solutions if clock in s.names(each)][:1]:
            (rate,), start = Polynomial.of(solution).divide([Polynomial.of(s.Var(clock))])
            moving = {clock: s.Call("until_rest", (s.Var(clock), start.term(), rate.term()))}
            for index, formula in enumerate(formulas):
                if s.names(formula) & own and s.names(formula) & others:  # It was proved only while all move.
                    changed[index] = s.Or((changed[index], s.Compare("=", speed, ZERO)))
                elif s.names(formula) & own:
                    changed[index] = s.substitute(changed[index], moving)
                elif isinstance(formula, s.Compare) and formula.op == "=" and formula.left in [*map(s.Var, coupled)]:
                    changed[index] = _in_part(changed[index], symbols([start.term(), rate.term()]), moving)
    return tuple(changed)


def _is_derived(formula: s.Formula, stops: Stops) -> bool:
    """Whether it is an invariant of the ODE, and not its solution or domain. That was proved only while all move."""
    ends = {name: s.Var(after(name)) for name in s.written(stops.ode)}
    given = [*s.conjuncts(s.substitute(stops.ode.domain, ends)), s.Compare(">=", ends[stops.clock], ZERO)]
    is_solution = isinstance(formula, s.Compare) and formula.op == "=" and formula.left in ends.values()
    read = set(filter(is_after, s.names(formula)))
    is_about_ends = bool(read & {*map(after, ends)}) and read <= {*map(after, s.names(stops.ode))}
    return is_about_ends and not (is_solution or isinstance(formula, Flow) or formula in given)


def _in_part(solution: s.Formula, motion: set[str], moving: Mapping[str, s.Term]) -> s.Formula:
    """The solution for a gap to something else, in which only the summands of the vehicle's own `motion` end early."""
    if not isinstance(solution, s.Compare) or s.names(solution.right).isdisjoint(motion):
        return solution
    summands = Polynomial.of(solution.right).terms.items()
    own = Polynomial(each for each in summands if motion.intersection(each[0]))
    rest = Polynomial(summands) - own
    return replace(solution, right=s.Arith("+", s.substitute(own.term(), moving), rest.term()))


def _ends_with(plant: s.Program, ode: s.ODE) -> bool:
    last = steps_of(plant)[-1:]
    if last and isinstance(last[0], s.Choice):
        return all(_ends_with(option, ode) for option in last[0].options)
    return last == [ode] and all(not odes_of(step) for step in steps_of(plant)[:-1])


def _replaced(program: s.Program, stops: Stops) -> s.Program:
    if program == stops.ode:
        return _one_by_one(stops.ode, stops.vehicles)
    return (
        s.map_children(program, lambda part: _replaced(part, stops))
        if isinstance(program, s.Sequence | s.Choice)
        else program
    )


def _one_by_one(ode: s.ODE, vehicles: tuple[Vehicle, ...]) -> s.Program:
    """The ODE, and after each stop the same without that vehicle."""
    rates = {equation.name: equation.value for equation in ode.equations}
    stops = [
        sequence(
            [
                _stands(vehicle),
                s.Test(s.Compare("<", rates[vehicle.speed], ZERO)),
                _one_by_one(_without(ode, [vehicle]), tuple(other for other in vehicles if other != vehicle)),
            ]
        )
        for vehicle in vehicles
    ]
    return sequence([ode, choice([SKIP, *stops])]) if stops else ode


def _stands(vehicle: Vehicle) -> s.Program:
    return s.Test(s.Compare("=", s.Var(vehicle.speed), ZERO))


def _without(ode: s.ODE, vehicles: Iterable[Vehicle]) -> s.ODE:
    standing = {name for vehicle in vehicles for name in vehicle.variables}
    return s.ODE(tuple(equation for equation in ode.equations if equation.name not in standing), ode.domain)
