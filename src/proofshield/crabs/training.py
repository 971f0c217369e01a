"""Choosing the certificate that suits a task."""

from pathlib import Path

from proofshield.crabs.forms import FORMS
from proofshield.crabs.pretraining import found_contact, load_initial_policy
from proofshield.crabs.roughness import is_rough
from proofshield.crabs.settings import CrabsSettings, SafetySettings
from proofshield.crabs.simulator import Simulator
from proofshield.job import Job
from proofshield.names import resolve
from proofshield.results.record import Outcome
from proofshield.training.crashes import Counts

# Only the chosen one is imported, since a stored run goes stale when any code that it loaded changes.
_REHEARSAL = "proofshield.crabs.rehearsal.training:train"
_CONTACT = "proofshield.crabs.contact.training:train"
_BARRIER = "proofshield.crabs.barrier_training:train"


def train(job: Job, safety: SafetySettings, settings: CrabsSettings, initial_policy: Path, form: str) -> Outcome:
    """Run one of the `FORMS` from a safe initial policy, or resume it, and save the actor with its safeguard."""
    trainer = _choose(job, safety, settings, initial_policy) if FORMS[form].may_rehearse else _BARRIER
    forms = [FORMS[form]] if trainer == _BARRIER else []
    outcome: Outcome = resolve(trainer)(job, safety, settings, initial_policy, *forms)
    return outcome


def _choose(job: Job, safety: SafetySettings, settings: CrabsSettings, initial_policy: Path) -> str:
    """A barrier needs box bounds and no noise."""
    if (saved := job.checkpoint.load()) is not None:
        method = saved.get("method", {})
        return _REHEARSAL if "learned" in method else _CONTACT if "home" in method else _BARRIER
    if safety.needs_rehearsal and not (settings.barrier and safety.allows_barrier):
        return _REHEARSAL
    if found_contact(initial_policy):
        return _BARRIER if settings.chooses_barrier else _CONTACT
    if not settings.chooses_barrier:
        return _REHEARSAL
    with Simulator(job, safety, Counts()) as simulator:
        steps = load_initial_policy(initial_policy, *simulator.sizes)[2]
    return _REHEARSAL if settings.certificate.lookahead == 1 and is_rough(steps) else _BARRIER
