"""What each script in workflow/scripts runs inside: its arguments, its errors, and the stamp on its result."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from proofshield.errors import ProofshieldError
from proofshield.pipeline.stamps import discard, write_stamp


@contextmanager
def stage(*paths: str, lists: tuple[str, ...] = ()) -> Iterator[argparse.Namespace]:
    """Give the job's `settings`, `fingerprint` and `output`, and the further `paths` and `lists` of paths.

    A script that writes more files beside its output lists them in `others`.
    """
    parser = argparse.ArgumentParser()
    parser.add_argument("job", type=json.loads)
    for name in ("output", *paths):
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name in lists:
        parser.add_argument(f"--{name}", type=Path, nargs="*", default=[])
    job = parser.parse_args()
    vars(job).update(job.job, others=[])
    sys.path.insert(0, str(Path.cwd()))  # users' environments are imported from there

    try:
        job.output.parent.mkdir(parents=True, exist_ok=True)
        # A job can outlive a workflow that was killed. Its successor then waits for it.
        with FileLock(job.output.with_name(f".{job.output.name}.lock")):
            discard(job.output)
            yield job
            write_stamp(job.output, job.fingerprint, job.others)
    except (ProofshieldError, OSError) as error:
        sys.exit(f"error: {error}")
