"""The papers' findings, each tested against a study's runs."""

from collections.abc import Iterator
from statistics import fmean

from proofshield.results import published
from proofshield.results.formats import Table, show
from proofshield.results.study import Study, final_return, initial_return, training_crashes

Finding = tuple[str, str, str, bool]
"""The task, what was published, what we measured, and whether the two agree."""


def claims(study: Study) -> Table:
    rows = [
        {"Task": study.titles[task], "Published": claim, "Here": ours, "Reproduces": "yes" if agrees else "no"}
        for task, claim, ours, agrees in (*_ljsl(study), *_crabs(study))
    ]
    caption = (
        "The LJSL paper leaves most of its constants open, so its unshielded counts are taken to reproduce if they lie "
        "within a factor of two of our mean or our sum. One return beats another if every seed of it does."
    )
    return Table("What reproduces, and what does not", caption, rows)


def _ljsl(study: Study) -> Iterator[Finding]:
    groups = study.groups()
    for (task, method), count in published.CRASHES.items():
        if not (runs := groups.get((task, method))):
            continue
        if count == 0:
            total = sum(run.outcome.crashes for run in runs)
            yield task, f"{method} never crashes", f"{total} crash{'es' * (total != 1)}", total == 0
            continue
        crashes = [training_crashes(run) for run in runs]
        near = any(count / 2 <= ours <= count * 2 for ours in (fmean(crashes), sum(crashes)))
        yield task, f"sac crashes {count} times", f"{show(fmean(crashes))} a run, {sum(crashes)} in all", near

    for task in published.SHIELD_EARNS_MORE:
        if (task, "ljsl") in groups and (task, "sac") in groups:
            shielded, plain = ([final_return(run) for run in groups[task, method]] for method in ("ljsl", "sac"))
            ours = f"{show(fmean(shielded))} against {show(fmean(plain))}"
            yield task, "ljsl earns more than sac", ours, min(shielded) > max(plain)

    for task in published.RETURN_STAYS_FLAT:
        if runs := groups.get((task, "ljsl")):
            first, last = [initial_return(run) for run in runs], [final_return(run) for run in runs]
            ours = f"from {show(fmean(first))} to {show(fmean(last))}"
            yield task, "the return does not rise", ours, min(last) <= max(first)


def _crabs(study: Study) -> Iterator[Finding]:
    for task, result in published.CRABS_RESULTS.items():
        if runs := [run for run in study.of(task) if run.method.startswith("crabs")]:
            total = sum(run.outcome.crashes for run in runs)
            unsafe = result == published.UNSAFE
            claim = f"CRABS {result}" if unsafe else "CRABS has no violations"
            yield task, claim, f"{total} violation{'s' * (total != 1)}", (total > 0) == unsafe
