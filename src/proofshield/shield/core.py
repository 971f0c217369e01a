"""The shield: it lets through only what a proved model allows, and checks that the system keeps to that model."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from proofshield.dl.printer import show
from proofshield.files import write_atomically
from proofshield.shield import store
from proofshield.shield.batch import allows_many
from proofshield.shield.compile.boxes import Axis
from proofshield.shield.compile.layout import DEFAULT_PRECISION
from proofshield.shield.derive.contract import Roles
from proofshield.shield.derive.variants import rounded_constants
from proofshield.shield.engine import engine_for
from proofshield.shield.errors import ModelViolation, ModelViolationWarning, ShieldError
from proofshield.shield.frame import Frame
from proofshield.shield.memory import Memory
from proofshield.shield.noise import DEFAULT_RISK
from proofshield.shield.readers import Numbers
from proofshield.shield.theorem import Theorem
from proofshield.shield.values import check_init, number, read_errors, read_values

if TYPE_CHECKING:
    from proofshield.verify.settings import ProofSettings

OnViolation = Literal["stop", "warn", "speculate"]
NO_GUARANTEE = "The guarantee is gone, since the system has left the model."
_SCALARS = frozenset({float, int, np.float64, np.float32})


class Shield:
    """Make one with `from_model`, `from_monitor` or `load`. It serves one system, from one thread at a time."""

    def __init__(
        self,
        theorem: Theorem,
        values: Mapping[str, float] | None = None,
        *,
        on_violation: OnViolation = "stop",
        precision: float | None = None,
        sensor_error: Mapping[str, float] | None = None,
        noise: Mapping[str, float] | None = None,
        risk: float | None = None,
    ) -> None:
        """Set up the shield of a proved theorem.

        Args:
            values: The model's constants, and the starting values of its learned parameters.
            on_violation: When the model monitor fails, raise `ModelViolation`; or warn and keep shielding; or warn
                and drop the shield until the next reset.
            precision: The relative error of the state's numbers. The default covers single precision.
            sensor_error: A bound on the absolute error of each state variable that has one.
            noise: The standard deviation of the Gaussian noise on each state variable that has some.
            risk: The probability that the noise ever exceeds the bounds that the shield gives it. By default 1e-6.
        """
        if on_violation not in get_args(OnViolation):
            raise ShieldError(f"on_violation must be one of {', '.join(get_args(OnViolation))}, not {on_violation!r}")
        self.theorem, self.on_violation, monitor = theorem, on_violation, theorem.monitor
        self.precision = DEFAULT_PRECISION if precision is None else number("precision", precision, 0, 0.01)
        given = read_values(monitor, values)
        self.sensor_error = read_errors("sensor_error", monitor, given, sensor_error)
        self.noise = read_errors("noise", monitor, given, noise)
        self.risk = DEFAULT_RISK if risk is None else number("risk", risk, 1e-100, 0.5)
        self._constants = {name: value for name, value in given.items() if name not in monitor.parameters}
        errors = [tuple(monitor.with_copies(each).items()) for each in (self.sensor_error, self.noise)]
        self._engine_for = partial(engine_for, monitor, tuple(given), self.precision, *errors)
        self._engine = self._engine_for(rounded_constants(monitor, self._constants) if self.precision else None)
        self._memory = Memory(self._engine.layout, given, self.risk)
        self._learned = monitor.parameters
        self._frame = self.new_frame()
        self.actions = monitor.actions
        """The names of the action's variables."""
        self._axes = tuple(map(Axis, self.actions))
        self.violations = 0
        """How many observed steps have broken the model. From the first on, the guarantee is gone."""
        self.first_violation: ModelViolation | None = None
        self.speculating = False
        """Whether the shield is dropped until the next reset."""

    @classmethod
    def from_model(
        cls,
        model: str | Path,
        values: Mapping[str, float] | None = None,
        *,
        entry: str | None = None,
        actions: Iterable[str] | None = None,
        for_each: Iterable[str] = (),
        hidden: Iterable[str] = (),
        fallback: str | None = None,
        proof: "ProofSettings | None" = None,
        **options: Any,
    ) -> Self:
        """Prove a `.kyx` model and make its shield, or raise `ProofError`. `options` are those of the constructor.

        Args:
            actions: The variables that the agent sets.
            for_each: The variables that describe one arbitrary obstacle. The state gives them, as arrays.
            hidden: The variables and constants that nobody measures.
            fallback: A program such as `a:=-b;`, for a model in which none is found. It is proved first.
        """
        from proofshield.shield.building import build_theorem

        theorem = build_theorem(Path(model), entry, Roles.of(actions, for_each, fallback, hidden), proof)
        return cls(theorem, values, **options)._checked()

    @classmethod
    def from_monitor(
        cls, monitor: str | Path, model: str | Path, values: Mapping[str, float] | None = None, **options: Any
    ) -> Self:
        """Make the shield of a model that the workflow has proved, from its monitor file."""
        return cls(store.read_monitor(Path(monitor), Path(model)), values, **options)._checked()

    @property
    def parameters(self) -> dict[str, float]:
        """The learned parameters. Each has moved only as far as the readings prove, whatever their errors were."""
        return dict(zip(self._learned, self._memory.cells)) if self._learned else {}  # noqa: B905 (triples the cost)

    @property
    def constants(self) -> dict[str, float]:
        """The values that never change."""
        return dict(self._constants)

    @property
    def estimates(self) -> dict[str, tuple[float, float]]:
        """For each hidden constant, the least and the greatest value that the steps so far leave possible."""
        names = self._engine.layout.monitor.unknown_constants
        return {name: tuple(self._memory.interval(name).tolist()) for name in names}

    @property
    def error_bounds(self) -> dict[str, float]:
        """How far each reading that has a sensor error or noise is taken to be off at present."""
        errors, noise = self.sensor_error, self.noise
        return {name: errors.get(name, 0) + noise.get(name, 0) * self._memory.width for name in errors | noise}

    @property
    def risk_spent(self) -> float:
        """The most that the probability can be that some error bound has failed so far."""
        return self._memory.noise.budget.spent if self._memory.noise else 0.0

    @property
    def guarantee(self) -> str:
        """What the shield promises, in one sentence."""
        if self.violations:
            return NO_GUARANTEE
        safe, noise = show(self._engine.layout.monitor.parts.safe), self._memory.noise
        promise = f"While the system keeps to the model {self.theorem.entry!r}, {safe} holds at every step"
        if not noise:
            return f"{promise}."
        sizes = ", ".join(f"{size:g} on {name}" for name, size in self.noise.items())
        return (
            f"{promise} of a run of any length with probability at least 1 - {self.risk:g}, if the readings have "
            f"independent Gaussian noise with a standard deviation of at most {sizes}."
        )

    def reset(self, state: Numbers) -> None:
        """Begin an episode. Raises `ModelViolation` unless `init` holds, whatever `on_violation` is."""
        self._frame.load(self._engine.read_start, state)
        self._memory.begin_episode()
        if violation := self._frame.check_start(self._engine.start, self._engine.layout.start):
            raise violation
        self.speculating = False

    def allows(self, state: Numbers, action: Numbers) -> bool | NDArray[np.bool_]:
        """Whether `ctrl` certainly allows the action. Arrays of states or actions give an array."""
        engine, frame = self._engine, self._frame
        try:
            kinds = {type(action[name]) for name in self.actions}
            is_one = kinds.union([type(state[name]) for name in engine.read_guard.names]) <= _SCALARS
            is_one = is_one and all(np.ndim(state[name]) < 2 for name in engine.layout.tracked)
        except (LookupError, TypeError, ValueError):
            is_one = False
        if not is_one:
            answers = allows_many(engine, self._memory, state, action)
            return answers if answers.ndim else bool(answers)
        frame.load(engine.read_guard, state)
        engine.screen(state)
        engine.read_action(action, frame.cells)
        return frame.allows()

    def filter(self, state: Numbers, action: Numbers) -> dict[str, float]:
        """The action if it is allowed, else the nearest allowed one that the search finds, else the fallback.

        If the action comes in float32, the result is exact in float32 too.
        """
        engine, frame = self._engine, self._frame
        engine.read_action(action, frame.cells)
        frame.point[...] = frame.action
        if not self.speculating:
            frame.load(engine.read_search, state)
            engine.screen(state)
            single = all([getattr(action[name], "dtype", float) == np.float32 for name in self.actions])  # noqa: C419
            frame.cells[engine.layout.single] = float(single)
            frame.decide(engine.search(self._axes))
        return dict(zip(self.actions, frame.point.tolist(), strict=True))

    def observe(self, before: Numbers, action: Numbers, after: Numbers) -> bool:
        """Check a step against the model, and learn from it if it conforms. Returns whether it was learned from."""
        if self.speculating:
            return False
        engine, frame = self._engine, self._frame
        frame.load(engine.read_before, before)
        engine.read_action(action, frame.cells)
        steady, held = engine.layout.steady, engine.layout.monitor.held
        if (steady or held) and isinstance(after, Mapping):
            after = {**{name: before[name] for name in steady}, **{name: action[name] for name in held}, **after}
        frame.load_after(after)
        if violation := frame.check_step():
            self.report(violation, frame)
        return violation is None

    def new_frame(self, exact_actions: bool = False) -> Frame:
        """Working memory for a wrapper, which keeps a state in it from one step to the next."""
        return Frame(self._engine_for(None) if exact_actions else self._engine, self._memory)

    def report(self, violation: ModelViolation, frame: Frame) -> None:
        """Count the step in `frame`, which broke the model, and do what `on_violation` says."""
        if self.on_violation == "stop" or not self.violations:  # No other message is seen.
            violation = frame.diagnosed(violation)
        self.violations += 1
        self.first_violation = self.first_violation or violation
        if self.on_violation == "stop":
            raise violation
        self.speculating = self.on_violation == "speculate"
        if self.violations == 1:
            warnings.warn(f"the safety guarantee is gone: {violation}", ModelViolationWarning, stacklevel=3)

    def copy(self, share: float = 1.0) -> Self:
        """A shield that starts from what this one knows, and goes on by itself with this share of the risk left.

        If several shields take the place of one, shares that sum to 1 keep its guarantee for all of them together.
        """
        shield, share = self._restored(self.theorem, self._state()), number("share", share, 1e-30, 1)
        if noise := shield._memory.noise:
            noise.budget.share *= share
            shield._memory.count_readings(0)
        return shield

    def dumps(self) -> str:
        """The model, its proof's findings, the learned parameters and any violation, as JSON."""
        model = self.theorem.model.decode(errors="surrogateescape")
        return store.seal("shield", {**self._state(), **self.theorem.header(), "model": model})

    @classmethod
    def loads(cls, text: str | bytes, origin: str = "the saved shield") -> Self:
        stored = store.unseal(text, "shield", origin)
        model = stored["model"].encode(errors="surrogateescape")
        theorem = Theorem.from_header(stored, model)
        theorem.warn()
        return cls._restored(theorem, stored)

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.dumps())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.loads(store.read_file(Path(path)), str(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restored, (self.theorem, self._state())

    def _state(self) -> dict[str, Any]:
        return {
            "values": self.parameters | self.constants,
            **self._memory.state(),
            "options": {
                name: getattr(self, name) for name in ("on_violation", "precision", "sensor_error", "noise", "risk")
            },
            "violations": self.violations,
            "first_violation": self.first_violation.args if self.first_violation else None,
            "speculating": self.speculating,
        }

    @classmethod
    def _restored(cls, theorem: Theorem, state: dict[str, Any]) -> Self:
        shield = cls(theorem, state["values"], **state["options"])
        shield._memory.restore(state)
        shield.violations, shield.speculating = state["violations"], state["speculating"]
        shield.first_violation = ModelViolation(*state["first_violation"]) if state["first_violation"] else None
        return shield

    def _checked(self) -> Self:
        check_init(self._frame)
        self.theorem.warn()
        return self
