"""Where the compiled code finds each number.

Every kernel takes `values` (constants and all that is learned), `frame` (the readings and the action of one step),
`items` (a row for each `for_each` symbol) and `count` (the length of such a row).
"""

from collections.abc import Iterable, Mapping

from proofshield.dl import syntax as s
from proofshield.shield.derive.estimation import measurements
from proofshield.shield.derive.flows import without_flows
from proofshield.shield.derive.formulas import after, is_after, symbols, variable
from proofshield.shield.derive.hidden import explained, hidden_in
from proofshield.shield.derive.monitor import Condition
from proofshield.shield.derive.resemblance import resemblance
from proofshield.shield.derive.variants import Variant

DEFAULT_PRECISION = 2.0**-22
"""Four times the error of rounding to single precision."""
UNKNOWN_RANGE = -(2.0**60), 2.0**60
"""Where a hidden value is looked for."""
WIDTH = "width of the noise"
"""The symbol for how many standard deviations a noisy reading may be off at present."""


class Layout:
    """`given` names the values, the learned parameters first. `rounds` tells that actions may be rounded to float32."""

    def __init__(
        self,
        variant: Variant,
        given: tuple[str, ...],
        precision: float,
        sensor_error: Mapping[str, float],
        noise: Mapping[str, float],
        rounds: bool,
    ) -> None:
        self.variant, self.precision, self.rounds = variant, precision, rounds
        self.sensor_error, self.noise = sensor_error, {name: size for name, size in noise.items() if size}
        self.monitor = monitor = variant.monitor
        estimated = (*monitor.parameters, *monitor.unknown_constants)
        self.intervals = {name: len(given) + 2 * index for index, name in enumerate(estimated)}
        """Where `values` has the two ends between which a parameter's or a hidden constant's exact value lies."""
        self.values = {name: index for index, name in enumerate(given)} | {WIDTH: len(given) + 2 * len(estimated)}
        formulas = [*monitor.guard, *(each.formula for each in (*monitor.start, *monitor.step))]
        bookkeeping = s.written(monitor.parts.claim.loop) - symbols(formulas)
        unsteady = {*given, *monitor.moving, *monitor.hidden, *bookkeeping}
        self.steady = [name for name in (*monitor.fixed, *monitor.for_each) if name not in unsteady]
        """What the state gives, though the model never changes it."""
        unchanged = [Condition("plant", s.Compare("=", s.Var(after(name)), s.Var(name))) for name in self.steady]
        self.start, self.arrival = (explained(each, monitor) for each in (monitor.start, monitor.arrival))
        self.step = explained([*unchanged, *monitor.step], monitor)
        self.resemblance = explained(resemblance(monitor, variant.noisy), monitor)
        self.guard, self.fallback = variant.guard, variant.fallback
        limits = variant.margin_left(monitor.computed_in(monitor.fallback_option))
        self.margin_left = [each for each in limits if s.names(each).isdisjoint(variant.noisy)]

        at_start = [condition.formula for condition in self.start]
        deciding: list[s.Node] = [*self.guard, *self.fallback, *monitor.fallback.values(), *self.margin_left]
        checking: list[s.Node] = [condition.formula for condition in (*self.step, *self.arrival)]
        checking += [node for update in monitor.learn for node in update.nodes]
        self.hidden = hidden_in([*at_start, *checking], monitor.hidden)
        self.of_items = frozenset((*monitor.for_each, *map(after, monitor.for_each)))
        self.on_items = {number for number, each in enumerate(self.step, 1) if self.is_about_items(each.formula)}
        read = symbols([*at_start, *deciding, *checking]) - self.hidden
        self.tracked = [name for name in monitor.for_each if name in read]
        """The `for_each` variables that each state gives."""
        self.chosen = [name for name in monitor.for_each if name not in read and after(name) in read]
        """Those that only the state after a step gives."""
        rows = (*self.tracked, *map(after, self.tracked), *map(after, self.chosen))
        self.items = {symbol: row for row, symbol in enumerate(rows)}

        computed = [*monitor.actions, *map(after, monitor.parameters)]

        def readings(nodes: Iterable[s.Node]) -> list[str]:
            return sorted(symbols(nodes).difference(given, computed, self.of_items, self.hidden))

        self.at_start, self.for_guard, self.for_search = readings(at_start), readings(self.guard), readings(deciding)
        in_step = readings(checking)
        self.optional = frozenset(in_step).difference(readings(map(without_flows, checking)))
        """What only the numerical solution of an ODE reads in a step. A state need not give it."""
        self.after_step = [symbol for symbol in in_step if is_after(symbol)]
        self.before_step = [symbol for symbol in in_step if symbol not in self.after_step]
        measured = [*sorted({*self.at_start, *self.for_search, *self.before_step}), *self.after_step]
        self.measured = frozenset((*measured, *self.items))

        self.slots = {symbol: index for index, symbol in enumerate((*measured, *computed))}
        # The search's own numbers: an action in the environment's units, that space's box, and whether it is float32.
        self.point, self.low, self.high, self.single = (len(self.slots) + i * len(monitor.actions) for i in range(4))
        self.is_certain = self.single + 1
        """Where a step says whether it is known which obstacle is which."""
        found = dict.fromkeys(measurements(monitor, given, self.noise))
        self.measurements = {each: self.is_certain + 1 + 3 * index for index, each in enumerate(found)}
        """Where a step that conforms leaves the most that each one's term can be, and the two ends of its factor."""
        self.size = self.is_certain + 1 + 3 * len(self.measurements)

    def is_about_items(self, node: s.Node) -> bool:
        return not s.names(node).isdisjoint(self.of_items)

    def count_noisy(self, symbols: Iterable[str]) -> tuple[int, int]:
        """How many of them have noise: of the agent, and of each obstacle."""
        noisy = [symbol for symbol in symbols if variable(symbol) in self.noise]
        per_item = sum(symbol in self.of_items for symbol in noisy)
        return len(noisy) - per_item, per_item
