"""The typed configuration of the workflow."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
    model_validator,
)

from proofshield.crabs.settings import CrabsSettings, PretrainSettings, SafetySettings
from proofshield.ljsl.settings import LjslSettings, ShieldSettings
from proofshield.methods import METHODS, RESERVED_NAMES, methods_of
from proofshield.names import resolve
from proofshield.settings import Code, Settings, names_code
from proofshield.verify.settings import ProofSettings


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _as_text(value: Any) -> Any:
    """YAML reads `2024` as a number, and `2024-01-31` as a date."""
    return str(value) if isinstance(value, int | float | date) else value


def _names_wrapper(value: Any) -> Any:
    if not isinstance(value, dict):
        return names_code(value)
    if len(value) != 1 or not all(isinstance(arguments, dict) for arguments in value.values()):
        raise ValueError('expected "module:name" with no space after the colon, or {"module:name": {argument: value}}')
    return {names_code(name): arguments for name, arguments in value.items()}


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=64)]
"""Names become directories, so they hold only letters, digits, `_`, `.` and `-`."""
Wrapper = Annotated[str | dict[str, dict[str, JsonValue]], BeforeValidator(_names_wrapper)]
Seed = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Seeds = Annotated[list[Seed], Field(min_length=1, max_length=1000), AfterValidator(_distinct)]


class Task(Settings):
    env: str
    """A Gymnasium id. `module:Name-v0` imports the module first, from the working directory if it is there."""
    env_args: dict[str, JsonValue] = {}
    """Keyword arguments for `gymnasium.make`."""
    reset_options: dict[str, JsonValue] = {}
    """The `options` of each `reset`."""
    wrappers: Annotated[list[Wrapper], BeforeValidator(_listed)] = []
    """Wrappers, innermost first: each `module:name`, or `{module:name: {argument: value}}`."""
    state: Code | None = None
    """A function from an observation and its `info` to the model's variables by name, or to CRABS's state vector."""
    cost: Code | None = None
    """A function from an observation and its `info` to whether the step was unsafe, in place of `info["cost"]`."""
    title: Annotated[str | None, BeforeValidator(_as_text)] = None
    """What tables and figures call the task. By default, its name."""
    methods: Annotated[list[Name], BeforeValidator(_listed), Field(min_length=1), AfterValidator(_distinct)] | None = (
        None
    )
    """The methods to run. By default, all that the task has settings for: for `sac-lagrangian`, `method_args`."""
    method_args: dict[Name, dict[str, JsonValue]] = {}
    """A method's name, and the settings that only it has."""
    seeds: Seeds | None = None
    """Seeds for this task, in place of the top-level ones."""
    more_seeds: dict[Name, Seeds] = {}
    """Further seeds for single methods, as in `{crabs: [3, 4]}`."""
    ljsl: LjslSettings | None = None
    """The budget and the learner of the shielded methods, and of the baselines beside them."""
    shields: dict[Name, ShieldSettings] = {}
    """A shielded method's name, and its model and values."""
    safety: SafetySettings | None = None
    """The start state and the safe set. CRABS needs them."""
    pretraining: PretrainSettings = PretrainSettings()
    """How CRABS's safe initial policy is found."""
    crabs: CrabsSettings = CrabsSettings()
    """How CRABS learns its model, its certificate and its actor."""
    animate: bool = False
    """Whether to render a GIF. It shows the first `crabs` run at several epochs, for which the environment must be able
    to draw a given state. Without one, it replays an episode of each method's first seed, for which the environment
    must repeat an episode from its seed and actions."""

    @property
    def chosen_methods(self) -> list[str]:
        possible = methods_of(self).items()
        return self.methods or [name for name, method in possible if not method.variant or name in self.method_args]

    @model_validator(mode="after")
    def _methods_have_settings(self) -> Self:
        if reserved := self.shields.keys() & RESERVED_NAMES:
            raise ValueError(f"a shield cannot be named {min(reserved)}, which is another method")
        if self.ljsl is None and (self.shields or self.safety is None):
            raise ValueError(
                "a task needs an `ljsl` section to run SAC or a shield, or a `safety` section to run CRABS"
            )
        methods = methods_of(self)
        for name in [*self.chosen_methods, *self.more_seeds, *self.method_args]:
            if name not in methods:
                if self.safety and any(method.needs_barrier for method in METHODS if method.name == name):
                    raise ValueError(
                        f"{name} takes no constraint, controller, data or unbounded free number in `safety`"
                    )
                raise ValueError(f"no method is named {name}: this task has {', '.join(methods)}")
        for name, arguments in self.method_args.items():
            if (variant := methods[name].variant) is None:
                raise ValueError(f"{name} takes no method_args")
            try:
                resolve(variant)(**arguments)
            except ValidationError as error:
                slips = (f"method_args.{name}.{slip['loc'][0]}: {slip['msg']}" for slip in error.errors())
                raise ValueError("; ".join(slips)) from None
        return self


class Config(Settings):
    preset: Literal["default", "full", "test"] = "default"
    """The built-in configuration to start from: `default`, `full` or `test`."""
    tasks: Annotated[dict[Name, Task], Field(min_length=1)]
    """A list of names, or names with their settings. A preset has some. A built-in name brings its settings."""
    seeds: Seeds = [0, 1, 2]
    """Each method runs once with each seed. There may be 1,000."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train: `cpu`, `cuda` or `auto`, which takes a GPU only for networks large enough to gain from one."""
    proofs: ProofSettings = ProofSettings()
    """Who judges the proofs."""

    def runs(self) -> list[tuple[str, str, int]]:
        """The task, method and seed of each run."""
        return [
            (name, method, seed)
            for name, task in self.tasks.items()
            for method in task.chosen_methods
            for seed in dict.fromkeys([*(task.seeds or self.seeds), *task.more_seeds.get(method, [])])
        ]
