"""The shield: it lets through only what a proved model allows, and checks that the system keeps to that model."""

import math
import warnings
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from proofshield.files import write_atomically
from proofshield.shield import store
from proofshield.shield.balls import DEFAULT_PRECISION
from proofshield.shield.batch import allows_many
from proofshield.shield.engine import Numbers, engine_for
from proofshield.shield.errors import ModelViolation, ModelViolationWarning, ShieldError
from proofshield.shield.frame import Frame
from proofshield.shield.monitor import variable
from proofshield.shield.search import Axis

if TYPE_CHECKING:
    from proofshield.verify.settings import ProofSettings

OnViolation = Literal["stop", "warn", "speculate"]
_SCALARS = frozenset({float, int, np.float64, np.float32})


class Shield:
    """Make one with `from_model`, `from_monitor` or `load`. It serves one system, from one thread at a time."""

    def __init__(
        self,
        theorem: store.Theorem,
        values: Mapping[str, float] | None = None,
        *,
        on_violation: OnViolation = "stop",
        precision: float | None = None,
        sensor_error: Mapping[str, float] | None = None,
    ) -> None:
        """Set up the shield of a proved theorem.

        Args:
            values: The model's constants, and the starting values of its learned parameters.
            on_violation: When the model monitor fails, raise `ModelViolation`; or warn and keep shielding; or warn
                and drop the shield until the next reset.
            precision: The relative error of the state's numbers. The default covers single precision.
            sensor_error: A bound on the absolute error of each state variable that has one.
        """
        if on_violation not in get_args(OnViolation):
            raise ShieldError(f"on_violation must be one of {', '.join(get_args(OnViolation))}, not {on_violation!r}")
        self.theorem, self.on_violation, monitor = theorem, on_violation, theorem.monitor
        self.precision = DEFAULT_PRECISION if precision is None else _number("precision", precision, 0, 0.01)
        self.sensor_error = {name: _number(f"the error of {name}", e, 0) for name, e in (sensor_error or {}).items()}
        given = {name: _number(name, value) for name, value in (values or {}).items()}
        _refuse_unknown("values", given, [*monitor.constants, *monitor.parameters, *monitor.fixed])
        if missing := [name for name in (*monitor.constants, *monitor.parameters) if name not in given]:
            raise ShieldError(f"values lacks {', '.join(missing)} (or name what describes an obstacle in for_each)")

        names = (*monitor.parameters, *sorted(given.keys() - monitor.parameters))
        self._engine = engine_for(monitor, names, self.precision, tuple(sorted(self.sensor_error.items())))
        layout = self._engine.layout
        _refuse_unknown("sensor_error", self.sensor_error, sorted(set(map(variable, layout.sensors.symbols))))
        if noisy := [name for name in map(variable, layout.trusted) if self.sensor_error.get(name)]:
            raise ShieldError(f"{noisy[0]} cannot have a sensor error, since learn or fallback takes it as it is")

        self._values = np.array([given[name] for name in names])
        self._learned = self._values[: len(monitor.parameters)]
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
        for_each: Iterable[str] = (),
        proof: "ProofSettings | None" = None,
        **options: Any,
    ) -> Self:
        """Prove a `.kyx` model and make its shield, or raise `ProofError`. `options` are those of the constructor.

        `for_each` names the constants that describe one arbitrary obstacle. The state gives them, as arrays.
        """
        from proofshield.verify.settings import ProofSettings
        from proofshield.verify.stage import prove

        record = prove(Path(model), entry, proof or ProofSettings())
        return cls(store.Theorem.proved_by(record, Path(model), for_each), values, **options)._checked()

    @classmethod
    def from_monitor(
        cls, monitor: str | Path, model: str | Path, values: Mapping[str, float] | None = None, **options: Any
    ) -> Self:
        """Make the shield of a model that the workflow has proved, from its monitor file."""
        return cls(store.read_monitor(Path(monitor), Path(model)), values, **options)._checked()

    @property
    def parameters(self) -> dict[str, float]:
        """The learned parameters as they are now."""
        return dict(zip(self._engine.layout.monitor.parameters, self._learned.tolist(), strict=True))

    def reset(self, state: Numbers) -> None:
        """Begin an episode. Raises `ModelViolation` unless `init` holds, whatever `on_violation` is."""
        self._frame.load(self._engine.read_start, state)
        if violation := self._frame.check(self._engine.start, self._engine.layout.monitor.start):
            raise violation
        self.speculating = False

    def allows(self, state: Numbers, action: Numbers) -> bool | NDArray[np.bool_]:
        """Whether `ctrl` certainly allows the action. Arrays of states or actions give an array."""
        engine, frame = self._engine, self._frame
        try:
            kinds = {type(action[name]) for name in self.actions}
            is_one = kinds.union([type(state[name]) for name in engine.read_guard.names]) <= _SCALARS
            is_one = is_one and all(np.ndim(state[name]) < 2 for name in self.theorem.for_each)
        except (LookupError, TypeError, ValueError):
            is_one = False
        if not is_one:
            answers = allows_many(engine, self._values, state, action)
            return answers if answers.ndim else bool(answers)
        frame.load(engine.read_guard, state)
        engine.screen(state)
        engine.read_action(action, frame.cells)
        frame.cells[engine.layout.single] = float(kinds == {np.float32})
        return frame.allows()

    def filter(self, state: Numbers, action: Numbers) -> dict[str, float]:
        """The action if it is allowed, else the nearest allowed one that the search finds, else the fallback.

        If the action comes in float32, the result is exact in float32 too.
        """
        engine, frame = self._engine, self._frame
        engine.read_action(action, frame.cells)
        first = engine.layout.slots[self.actions[0]]
        frame.point[...] = frame.numbers[first : first + len(self.actions)]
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
        if engine.layout.steady and isinstance(after, Mapping):
            after = {**{name: before[name] for name in engine.layout.steady}, **after}
        frame.load_after(after)
        return self.judge_step(frame)

    def new_frame(self) -> Frame:
        """Working memory for a wrapper, which keeps a state in it from one step to the next."""
        return Frame(self._engine, self._values)

    def judge_step(self, frame: Frame) -> bool:
        """`observe`, for a step that is already in `frame`."""
        violation = frame.check(self._engine.step, self._engine.layout.step)
        if violation is None:
            return True
        self.violations += 1
        self.first_violation = self.first_violation or violation
        if self.on_violation == "stop":
            raise violation
        self.speculating = self.on_violation == "speculate"
        if self.violations == 1:
            warnings.warn(f"the safety guarantee is gone: {violation}", ModelViolationWarning, stacklevel=3)
        return False

    def copy(self) -> Self:
        """A shield that starts from what this one knows, and goes on by itself."""
        return self._restored(self.theorem, self._state())

    def dumps(self) -> str:
        """The model, its proof's findings, the learned parameters and any violation, as JSON."""
        model = self.theorem.model.decode(errors="surrogateescape")
        return store.seal("shield", {**self._state(), **self.theorem.header(), "model": model})

    @classmethod
    def loads(cls, text: str | bytes, origin: str = "the saved shield") -> Self:
        stored = store.unseal(text, "shield", origin)
        model = stored["model"].encode(errors="surrogateescape")
        return cls._restored(store.Theorem.from_header(stored, model), stored)

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.dumps())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.loads(store.read_file(Path(path)), str(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restored, (self.theorem, self._state())

    def _state(self) -> dict[str, Any]:
        return {
            "values": dict(zip(self._engine.layout.values, self._values.tolist(), strict=True)),
            "options": {name: getattr(self, name) for name in ("on_violation", "precision", "sensor_error")},
            "violations": self.violations,
            "first_violation": self.first_violation.args if self.first_violation else None,
            "speculating": self.speculating,
        }

    @classmethod
    def _restored(cls, theorem: store.Theorem, state: dict[str, Any]) -> Self:
        shield = cls(theorem, state["values"], **state["options"])
        shield.violations, shield.speculating = state["violations"], state["speculating"]
        shield.first_violation = ModelViolation(*state["first_violation"]) if state["first_violation"] else None
        return shield

    def _checked(self) -> Self:
        """Refuse values that break `init` whatever the state is."""
        if violation := self._frame.check(self._engine.values, self._engine.on_values):
            raise violation
        return self


def _number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not abs(float(value)) < math.inf:
        raise ShieldError(f"{name} must be a finite number, not {value!r}")
    if not low <= float(value) <= high:
        raise ShieldError(f"{name} must lie between {low} and {high}, not be {value!r}")
    return float(value)


def _refuse_unknown(what: str, names: Iterable[str], known: list[str]) -> None:
    for name in (name for name in names if name not in known):
        close = get_close_matches(str(name), known, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it may have {', '.join(known) or 'nothing'}"
        raise ShieldError(f"{what} has {name!r}, which does not belong there ({hint})")
