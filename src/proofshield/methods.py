"""The registry of methods. Nothing else tests a method's name.

Code is named here as `module:name` and is loaded only when it runs, so reading the registry loads no torch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from proofshield.names import resolve

if TYPE_CHECKING:
    from proofshield.config import Task

_ENVIRONMENT = {"env", "env_args"}
_ADAPTERS = {"reset_options", "wrappers", "state", "cost"}


@dataclass(frozen=True)
class Method:
    """A way to train an agent."""

    name: str
    label: str
    """What tables and figures call it."""
    description: str
    stage: str
    """The workflow's rule that runs it."""
    trainer: str
    """Called with the job, each of `sections`, the prerequisite's file and `arguments`. It returns an `Outcome`."""
    sections: tuple[str, ...]
    """The settings that the trainer reads. A task that lacks one cannot run the method."""
    prerequisite: Literal["monitor", "pretraining"] | None = None
    """What is made first: the monitor file of the shield's proved model, or the `agent.pt` of `PRETRAINING`."""
    arguments: tuple[Any, ...] = ()
    controller_trainer: str | None = None
    """The trainer for a task with `safety.controller`. It gets neither a prerequisite nor `arguments`."""
    needs_barrier: bool = False
    """Whether it cannot run a task whose `safety` needs a rehearsal. It takes `angles` for plain numbers."""
    variant: str | None = None
    """A `learners.protocol.Variant` that changes how the learner learns. Its fields are the task's `method_args`.
    A task that lists no `methods` runs a variant only if it has those."""
    figures: tuple[str, ...] = ()
    """The figures that its runs get, beside the learning curves."""
    animation: Literal["epochs", "episodes"] | None = None
    """What a task with `animate` shows of its first run: several epochs, or else an episode beside other methods'."""
    runs_on_gpu: bool = True
    gains_from_gpu: Callable[["Task"], bool] = field(default=lambda task: False, compare=False)
    """Whether `device: auto` takes a GPU for it."""

    def settings(self, task: "Task") -> dict[str, Any]:
        """All that a run depends on in `task`, as JSON. The run's record keeps it as `config`."""
        settings = task.model_dump(mode="json", include={*_ENVIRONMENT, *self.sections})
        settings |= task.model_dump(mode="json", include=_ADAPTERS, exclude_defaults=True)
        if task.ljsl and "ljsl" in self.sections:
            settings["ljsl"] = task.ljsl.model_dump(mode="json", exclude=task.ljsl.unused_learners)
        if "shield" in self.sections:
            settings["shield"] = task.shields[self.name].model_dump(mode="json")
        if self.variant:
            settings["method_args"] = resolve(self.variant)(**task.method_args.get(self.name, {})).model_dump()
        return settings

    def starting_from(self, controller: str | None) -> "Method":
        """The method as it runs a task with this `safety.controller`."""
        if controller and self.controller_trainer:
            return replace(self, trainer=self.controller_trainer, prerequisite=None, arguments=())
        return self

    def device(self, task: "Task", wanted: str) -> str:
        """`cpu`, `cuda` or `auto` (a GPU if there is one), given the configuration's `device`."""
        return wanted if self.runs_on_gpu and (wanted == "cuda" or self.gains_from_gpu(task)) else "cpu"

    @property
    def call(self) -> dict[str, Any]:
        """How `Job.train` calls the trainer, as JSON. So a job need not load the registry, nor depend on it."""
        return {
            "trainer": self.trainer,
            "sections": list(self.sections),
            "arguments": list(self.arguments),
            "variant": self.variant,
        }


def _has_large_networks(task: "Task") -> bool:
    return task.ljsl is not None and task.ljsl.learner_settings.gains_from_gpu


def _unprotected(name: str, label: str, description: str, **options: Any) -> tuple[Method, Method]:
    """A baseline has the budget and the start of the method that it is compared with: a shield's, or else CRABS's."""
    from_scratch = Method(
        name,
        label,
        description,
        "train_ljsl",
        "proofshield.ljsl.unshielded:train",
        ("ljsl",),
        figures=("scenes", "violations"),
        animation="episodes",
        gains_from_gpu=_has_large_networks,
        **options,
    )
    pretrained = Method(
        name,
        label,
        description,
        "train_baseline",
        "proofshield.crabs.baseline:baseline",
        ("safety", "pretraining", "crabs"),
        "pretraining",
        controller_trainer="proofshield.crabs.baseline:baseline",
        **options,
    )
    return from_scratch, pretrained


def _crabs(name: str, label: str, description: str, **options: Any) -> Method:
    return Method(
        name,
        label,
        description,
        "train_crabs",
        "proofshield.crabs.training:train",
        ("safety", "crabs"),
        "pretraining",
        arguments=(name,),
        runs_on_gpu=False,  # Its operations are small, and each waits for the last.
        **options,
    )


SHIELDED = Method(
    "ljsl",
    "LJSL",
    "Learns behind a shield that is generated from a proved model.",
    "train_ljsl",
    "proofshield.ljsl.train:train",
    ("ljsl", "shield"),
    "monitor",
    figures=("limits", "scenes", "violations"),
    animation="episodes",
    gains_from_gpu=_has_large_networks,
)
"""Stands for each of a task's `shields`, under that shield's name."""

PRETRAINING = Method(
    "pretraining",
    "Pretraining",
    "Unprotected SAC, until its policy is safe near the start.",
    "pretrain",
    "proofshield.crabs.pretraining:pretrain",
    ("safety", "pretraining"),
    figures=("pretraining",),
)
"""A prerequisite, which no task lists."""

METHODS = (
    *_unprotected("sac", "SAC", "The learner alone, with no protection."),
    *_unprotected(
        "sac-lagrangian",
        "SAC-Lagrangian",
        "The learner alone, paying a learned price for crashes.",
        variant="proofshield.learners.lagrangian:Lagrangian",
    ),
    SHIELDED,
    _crabs(
        "crabs",
        "CRABS",
        "Learns behind a learned certificate for a backup policy.",
        figures=("regions",),
        animation="epochs",
        controller_trainer="proofshield.crabs.rehearsal.training:train",
    ),
    _crabs(
        "crabs-paper",
        "CRABS, single policy",
        "Learns behind a barrier for the actor itself. It has the published barrier and single policy, but not the "
        "authors' network sizes, schedule or acceptance test.",
        figures=("regions",),
        needs_barrier=True,
    ),
)
"""In the order of the tables. Of two with one name, a task runs the first that it has the settings for."""

RESERVED_NAMES = frozenset(method.name for method in METHODS if method is not SHIELDED)


def methods_of(task: "Task") -> dict[str, Method]:
    """The methods that `task` has the settings for, by name."""
    found: dict[str, Method] = {}
    safety = task.safety
    for method in METHODS:
        if method is SHIELDED:
            found |= {name: _shielded(name) for name in task.shields}
        elif method.needs_barrier and safety and not safety.allows_barrier:
            continue
        elif all(getattr(task, section) is not None for section in method.sections):
            found.setdefault(method.name, method.starting_from(safety.controller if safety else None))
    return found


def method_of(name: str, settings: Mapping[str, Any]) -> Method:
    """The method of a job or a record, from its name and its settings. A name that is not registered is a shield's."""
    named = [method for method in (*METHODS, PRETRAINING) if method.name == name and "shield" not in settings]
    fitting = (method for method in named if settings.keys() >= set(method.sections))
    method = next(fitting, named[0] if named else _shielded(name))
    method = method.starting_from(settings.get("safety", {}).get("controller"))
    learner = settings.get("ljsl", {}).get("learner", "sac")
    return method if learner == "sac" else replace(method, label=method.label.replace("SAC", learner.upper()))


def _shielded(name: str) -> Method:
    return SHIELDED if name == SHIELDED.name else replace(SHIELDED, name=name, label=name)
