import os
import tempfile
from pathlib import Path

import pytest

# Tests run in parallel, and their networks are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")

EXPECTED_SKIPS = ("PROOFSHIELD_KEYMAERAX_JAR", "corpus", "cannot limit memory", "GPU")
"""Words in the reasons for what even CI lacks: the prover's jar, others' models, memory cgroups and a card."""


def pytest_configure(config):
    """Keep the user's cached proofs out of the tests, and the tests' out of the user's cache."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="proofshield-cache-")
        config.add_cleanup(cache.cleanup)
        os.environ.setdefault("PIP_CACHE_DIR", str(Path.home() / ".cache/pip"))
        os.environ["XDG_CACHE_HOME"] = cache.name


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since the tests of clusters and containers mostly wait."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Each worker begins with an equal slice of the list. Slow tests head the slices, so that none is left for last."""
    workers, count = getattr(config, "workerinput", {}).get("workercount", 1), len(items)
    slow = [item for item in items if item.get_closest_marker("slow")]
    items[:] = [item for item in items if item not in slow]
    for worker in range(workers):
        start = worker * count // workers
        items[start:start] = slow[worker::workers]


def fail_unexpected_skip(report):
    """.ci/run provides what the other tests need, so there a skip means that they silently stopped running."""
    if os.environ.get("PROOFSHIELD_STRICT_SKIPS") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(words in reason for words in EXPECTED_SKIPS):
            report.outcome, report.longrepr = "failed", f"CI does not expect this skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_unexpected_skip((yield))
