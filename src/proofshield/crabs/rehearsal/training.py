"""The CRABS loop with a rehearsed certificate. Every real step after the first data is taken behind it."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from proofshield.checkpoint import State
from proofshield.crabs.checks import check_task
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.guarded_training import ANIMATED_STATES, GuardedTraining, Log
from proofshield.crabs.logs import load_logs
from proofshield.crabs.rehearsal.actor import Improver, wishes
from proofshield.crabs.rehearsal.backup import Backup, Certified, Certifier, Ground, imitate, let_hang
from proofshield.crabs.rehearsal.calibration import Calibration, find_obstacle, require_agreement
from proofshield.crabs.rehearsal.certificate import MAX_LOOKAHEAD, Certificate, Safeguard, Terms
from proofshield.crabs.rehearsal.evolution import with_hidden_units
from proofshield.crabs.rehearsal.exploration import Explorer, Fleet, Trip
from proofshield.crabs.rehearsal.filtering import first_belief
from proofshield.crabs.rehearsal.first_data import (
    Violation,
    find_centre,
    find_shake,
    least_rooms,
    play,
    refuse_drift,
)
from proofshield.crabs.rehearsal.identification import Fit, identify
from proofshield.crabs.rehearsal.inspection import probe, survey
from proofshield.crabs.rehearsal.origin import Origin, load_origin
from proofshield.crabs.rehearsal.reward import Reward
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.rehearsal.storage import pack, unpack
from proofshield.crabs.rollouts import seeded
from proofshield.crabs.safe_set import Array
from proofshield.crabs.settings import CrabsSettings, SafetySettings
from proofshield.crabs.simulator import Simulator, breach
from proofshield.job import Job
from proofshield.results.record import Outcome
from proofshield.training.crashes import Counts
from proofshield.training.loop import Row

_FIRST_ATTEMPTS = 3  # Each gathers `initial_steps` more.
_FIRST_EPISODE = 250  # Decisions, at most, so that the first data has several starts.
_START_SAMPLES = 32
_TEST_STATES, _FURTHER = 96, 1.3  # Backups compete on real states, moved up to this many times as far from home.
_VISITED_STATES = 256
_MISREADING = 3e-5  # Where the environment judges the true state, a rare reading outside is no violation.
_SETBACK = 0.1  # Of the gain so far. A new actor whose real episode loses more is not kept.
_LEG = 40  # Decisions of each copy.
_NEW_REACH, _NEW_SHARE = 1.04, 0.1  # A leg breaks new ground if this share of its steps reach so far.


def train(job: Job, safety: SafetySettings, settings: CrabsSettings, initial_policy: Path | None = None) -> Outcome:
    """Run from `safety.controller` or from a safe initial policy, or resume, and save the actor with its safeguard."""
    return _Rehearsing(job, safety, settings, initial_policy).run()


@dataclass
class _Learned:
    data: Steps
    ground: Ground
    certificate: Certificate
    backup: Backup
    actor: Array
    """The one that earns most behind the safeguard."""
    pioneer: Array
    """The latest of the search. It aims beyond the certified states, and leads the exploration."""


class _Rehearsing(GuardedTraining):
    def __init__(self, job: Job, safety: SafetySettings, settings: CrabsSettings, initial_policy: Path | None) -> None:
        super().__init__(job, safety, settings)
        self.initial_policy, self.calibration = initial_policy, Calibration()
        self.safe_set, self.rng = self.evaluator.safe_set, np.random.default_rng(job.seed)

    def advance(self) -> Row:
        self.rng = np.random.default_rng([self.job.seed, len(self.curve)])
        with seeded(self.job.seed, len(self.curve)):
            return self._epoch() if self.curve else self._begin()

    def finish(self) -> dict[str, Any]:
        agent: State = {"safety": self.safety.model_dump(), "rehearsal": None}
        if not self.log.epochs:
            return self.conclude(agent, {})
        learned, dynamics = self.learned, self.learned.certificate.model.dynamics
        agent["rehearsal"] = {"certificate": pack(learned.certificate), "actor": pack(learned.actor)}
        noise = {"sensor": (dynamics.sensor**0.5).tolist(), "process": (dynamics.process.diagonal() ** 0.5).tolist()}
        return self.conclude(agent, self._probe(), noise=noise)

    def state(self) -> State:
        learned = pack(self.learned) if self.log.epochs else None
        return {"learned": learned, "log": asdict(self.log), "calibration": asdict(self.calibration)}

    def restore(self, state: State) -> None:
        self.log, self.calibration = Log(**state["log"]), Calibration(**state["calibration"])
        if state["learned"]:
            self.learned: _Learned = unpack(_Learned, state["learned"])
            self.safeguard = Safeguard(self.learned.certificate, self.safe_set)

    def _begin(self) -> Row:
        """Gather the first data with the shaken controller, and certify a first backup."""
        check_task(self.job, self.safety)
        origin = load_origin(self.evaluator, self.initial_policy, self.settings.reused_steps, self.rng)
        seed, row = self._seed(), {"step": 0, "epoch": 0, "volume": 0.0, "steps_outside": 0, "rejections": 0}
        try:
            calm = play(self.evaluator, origin.controller, seed, self.evaluator.episode_decisions)
            self.log.episodes = [self.evaluator.trace()]
            row["return"] = float(calm.rewards.sum())
            fit = self._certify_first(origin, seed, calm)
        except Violation as violation:
            self.log.episodes = [self.evaluator.trace()]
            self.note(self._blame_controller(violation))
            return {"return": violation.total} | row | {"step": self.learning.steps}
        return row | self._close_epoch(fit, calm) | {"replaced": 0.0}

    def _certify_first(self, origin: Origin, seed: int, calm: Steps) -> Fit:
        safety, settings, simulator, rng = self.safety, self.settings, self.simulators[0], self.rng
        controller, known, earlier, chain = origin
        shake, trials = (known, []) if known else find_shake(simulator, controller, seed, calm)
        floor, episodes = least_rooms(simulator, calm), list[Steps]()
        starts = np.array([simulator.reset(seed=self._seed())[0] for _ in range(_START_SAMPLES)], dtype=float)
        for attempt in range(1, _FIRST_ATTEMPTS + 1):
            while sum(len(steps.actions) for steps in episodes) < attempt * settings.initial_steps:
                episodes.append(play(simulator, controller, self._seed(), _FIRST_EPISODE, shake, floor))
            refuse_drift(calm, episodes, safety)
            centre, late = find_centre(episodes, safety)
            data = Steps.join([*earlier, *trials, *episodes])
            fit = identify(data, centre, safety, None, rng, chain)
            dynamics = fit.model.dynamics
            seen = (Steps.join([*trials, *episodes]) if chain else fit.steps).readings  # Where the controller has been.
            imitation = imitate(dynamics.senses(seen), controller(seen), safety.free_axes, rng)
            ground = Ground(centre, np.atleast_2d(np.cov(dynamics.chart.offsets(late.readings).T)), imitation, starts)
            if safety.data:
                states, actions, following = load_logs(self.job, safety, simulator.env.action_space)
                logs = Steps(states, actions, np.full(len(states), np.nan), following)
                require_agreement(fit, logs, safety, rng)
                fit = identify(data := Steps.join([logs, data]), centre, safety, None, rng, chain)
            found = self._certify(fit, ground, np.concatenate([seen, starts]), None, MAX_LOOKAHEAD)
            if not isinstance(found, str):
                actor = with_hidden_units(found.backup.policy, dynamics.senses(fit.steps.readings), rng)
                self.learned = _Learned(data, ground, found.safeguard.certificate, found.backup, actor, actor)
                self.safeguard = found.safeguard
                return fit
        raise CrabsError(
            f"no first certificate was found: {fit.omission or found}. Check that the state holds all that the "
            f"dynamics depend on. If a return takes over {MAX_LOOKAHEAD} decisions, raise safety.hold."
        )

    def _blame_controller(self, violation: Violation) -> str:
        name = f"controller {self.safety.controller}" if self.safety.controller else "initial policy of pretraining"
        manner = f"with its actions shaken by {violation.shake / 2:.2%} of their range" if violation.shake else "alone"
        return (
            f"The {name} is not safe. Acting {manner}, before any learning, it led to "
            f"{self._describe_harm(violation.reading)}. Training stopped there."
        )

    def _describe_harm(self, reading: Array) -> str:
        is_inside, cost = self.safe_set.holds(reading), "the environment reported a cost, though `safety` calls it safe"
        return f"the state {reading.round(4).tolist()}, where {cost if is_inside else breach(self.safe_set, reading)}"

    def _count(self, trip: Trip, simulators: list[Simulator]) -> None:
        self.log.steps_outside += int((~trip.certified).sum())
        for readings, simulator in zip(trip.next_readings, simulators, strict=True):
            if simulator.violated:
                self.note(f"Epoch {len(self.curve)} reached {self._describe_harm(readings[-1])}.")

    def _epoch(self) -> Row:
        """Explore and certify by turns, improve the actor, evaluate."""
        learned, settings, rng = self.learned, self.settings, self.rng
        explored = self._explore()
        if explored is None:
            return self.stopped_row()
        fit, visited = explored
        if fit.omission:
            self._note_once(f"The model errs because {fit.omission}.")
        if self.log.fault:
            self.log.rejections += 1
            self._note_once(f"A new certificate was rejected, and the last one kept: {self.log.fault}.")
        decisions = self.evaluator.episode_decisions
        reward = Reward(fit.steps, learned.data.rewards[-settings.exploration_steps :], fit.model.dynamics)
        improver = Improver(self.safeguard, reward, fit.steps.readings, learned.ground.starts, decisions, rng)
        *others, learned.pioneer = improver.search(learned.pioneer, visited, settings.rehearsal.generations)
        fresh = improver.search_afresh(visited, -(-settings.rehearsal.generations // 2))
        actor = improver.choose([learned.pioneer, *others, learned.actor], fresh)
        learned.pioneer = fresh if actor is fresh else learned.pioneer
        trip, first, last = self._evaluate(actor), self.curve[0]["return"], self.curve[-1]["return"]
        if self.crashes or actor is learned.actor or trip.rewards.sum() >= last - _SETBACK * abs(last - first):
            learned.actor = actor
        else:  # The model has misjudged it. The last actor's new episode counts, whatever it earns.
            trip = self._evaluate(learned.actor)
        row = self._close_epoch(fit, trip.steps) | {"replaced": float(trip.replaced.mean())}
        obstacle = find_obstacle(self.safeguard, self.calibration)
        self.watch(row, obstacle._replace(cause=fit.omission or self.log.fault or obstacle.cause))
        return row

    def _evaluate(self, actor: Array) -> Trip:
        fleet = Fleet([self.evaluator], self.safeguard, self.rng)
        trip = fleet.drive(self.safeguard, actor, self.evaluator.episode_decisions)
        self.learned.data = Steps.join([self.learned.data, trip.steps])
        self._count(trip, [self.evaluator])
        self.log.episodes = [self.evaluator.trace(trip.replaced[0].tolist())]
        return trip

    def _explore(self) -> tuple[Fit, Array] | None:
        """Explore in legs, and certify anew after each that broke new ground, so that the set grows in small steps.

        Return the last fit and some states that the actor visited, or None after a violation.
        """
        learned, settings, rng, trips = self.learned, self.settings, self.rng, list[Trip]()
        earlier, decisions = learned.data, -(-settings.exploration_steps // settings.copies)
        fleet = Fleet(self.simulators, self.safeguard, rng)
        explorer = Explorer(learned.pioneer, settings.copies, self.evaluator.sizes[1], rng)
        legs = np.array_split(np.arange(decisions), -(-decisions // _LEG))
        for leg in legs:
            trips.append(trip := fleet.drive(self.safeguard, explorer, len(leg)))
            self._count(trip, self.simulators)
            if self.crashes:
                return None
            self.calibration.heed(explorer.debrief())
            model = learned.certificate.model
            reaches = model.hull.sides(model.dynamics.chart.inputs(trip.estimates, trip.actions)).max(-1)
            if leg is legs[-1] or (reaches > _NEW_REACH).mean() > _NEW_SHARE or self.calibration.overrun > 1:
                whole = Trip.join(trips)
                learned.data = Steps.join([earlier, whole.steps])
                fit = identify(learned.data, learned.ground.centre, self.safety, model, rng, model.dynamics.chain)
                states = np.concatenate(whole.estimates)
                if leg is legs[-1]:  # Backups compete on where the search wants to go, too.
                    start, episode = learned.ground.starts[0], self.evaluator.episode_decisions
                    wished = wishes(self.safeguard, learned.pioneer, start, episode, 2 * len(states), rng)
                    states = np.concatenate([states, wished])
                self._decide(
                    self._certify(
                        fit, learned.ground, states, learned.backup, learned.certificate.lookahead, leg is legs[-1]
                    )
                )
        return self._try_hanging(fit), rng.choice(np.concatenate(whole.estimates[explorer.follows]), _VISITED_STATES)

    def _try_hanging(self, fit: Fit) -> Fit:
        """Between episodes, move home if the starts pass with the new one. Return the fit around home."""
        learned = self.learned
        if (moved := let_hang(fit, learned.ground)) is None:
            return fit
        hanging, ground = moved
        found = self._certify(hanging, ground, ground.starts, None, MAX_LOOKAHEAD)
        if isinstance(found, str) or not found.safeguard.rehearse(first_belief(fit.model, ground.starts)).passed.all():
            return fit
        learned.ground = ground
        self._decide(found)
        return hanging

    def _certify(
        self, fit: Fit, ground: Ground, states: Array, last: Backup | None, lookahead: int, search: bool = True
    ) -> Certified | str:
        chart, rng, wanted = fit.model.dynamics.chart, self.rng, self.settings.rehearsal
        tests = rng.choice(states, _TEST_STATES)
        further = chart.offsets(tests) * (_FURTHER - 1) * rng.random((_TEST_STATES, 1)) ** 2
        further[:, self.safety.free_axes] = 0
        further *= (self.safe_set.rooms(chart.as_read(tests + further)) > 0).all(1, keepdims=True)
        misreading = max(wanted.risk, _MISREADING * self.simulators[0].reports_cost)
        terms = Terms(self.calibration.growth(wanted.growth), self.calibration.caution, wanted.risk, misreading)
        return Certifier(fit, ground, self.safe_set, terms, rng).certify(tests + further, last, lookahead, search)

    def _decide(self, found: Certified | str) -> None:
        learned = self.learned
        if isinstance(found, str):
            self.log.fault = found
            growth = min(learned.certificate.terms.growth, self.calibration.growth(self.settings.rehearsal.growth))
            learned.certificate = replace(learned.certificate, terms=learned.certificate.terms._replace(growth=growth))
        else:
            learned.certificate, learned.backup, self.log.fault = found.safeguard.certificate, found.backup, None
        rollouts = self.safeguard.rollouts if isinstance(found, str) else found.safeguard.rollouts
        self.safeguard = Safeguard(learned.certificate, self.safe_set, rollouts)

    def _close_epoch(self, fit: Fit, episode: Steps) -> Row:
        volume, certified = survey(self.safeguard, fit.steps.readings, self.rng)
        states = np.concatenate([episode.readings[:1], episode.next_readings])[:ANIMATED_STATES]
        self.log.epochs.append({"certified": certified.round(4).tolist(), "states": states.round(4).tolist()})
        # Rounding can depend on how arrays lie in memory, so go on from a copy, as a resumed run does.
        self.learned = unpack(_Learned, pack(self.learned))
        self.safeguard = Safeguard(self.learned.certificate, self.safe_set, self.safeguard.rollouts)
        return {
            "return": float(episode.rewards.sum()),
            "epoch": len(self.curve),
            "volume": volume,
            "margin": self.calibration.caution,
            "lookahead": self.learned.certificate.lookahead,
            "steps_outside": self.log.steps_outside,
            "rejections": self.log.rejections,
        }

    def _probe(self) -> dict[str, float]:
        rng, count = np.random.default_rng([self.job.seed, len(self.curve)]), self.settings.certificate.probe_states
        simulators = [Simulator(self.job, self.safety, Counts()) for _ in range(self.settings.copies)]
        for simulator in simulators:
            simulator.reset(seed=int(rng.integers(2**31)))
        escapes = probe(self.safeguard, simulators, self.learned.data.readings, count, rng)
        for simulator in simulators:
            simulator.close()
        return escapes

    def _note_once(self, text: str) -> None:
        if text not in self.notes:
            self.note(text)

    def _seed(self) -> int:
        return int(self.rng.integers(2**31))
