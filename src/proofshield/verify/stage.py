"""The proof stage: nothing is built on a model that does not pass it."""

import hashlib
from pathlib import Path

from proofshield.dl.errors import ParseError
from proofshield.dl.parser import parse_archive, read_bytes, select_entry
from proofshield.verify.errors import ProofError
from proofshield.verify.keymaerax import keep_evidence
from proofshield.verify.panel import Panel
from proofshield.verify.record import ProofRecord
from proofshield.verify.settings import ProofSettings

RECORD = "proof.json"


def prove(
    model: Path, entry: str | None = None, settings: ProofSettings | None = None, directory: Path | None = None
) -> ProofRecord:
    """Check one entry of `model` (its only one, if none is named), and raise `ProofError` unless it is proved.

    `directory` gets `proof.json` if it is proved, and `proof.kyp` and `keymaerax.log` as far as KeYmaera X made them.
    Those of an earlier run are removed first, so that none outlives the model that it was about.
    """
    if directory:
        (directory / RECORD).unlink(missing_ok=True)
        keep_evidence({}, directory)
    with Panel(settings or ProofSettings()) as panel:
        try:
            content = read_bytes(model)
            verdict = panel.check(select_entry(parse_archive(content, str(model)), entry))
        except ParseError as error:
            raise ProofError(str(error)) from error
    if directory:
        keep_evidence(verdict.files, directory)
    if verdict.status != "proved":
        raise ProofError(f"{model}: {verdict.entry!r} is not proved ({verdict.status}): {verdict.detail}")
    digest = hashlib.sha256(content).hexdigest()
    record = ProofRecord(digest, verdict.entry, tuple(panel.judges), round(verdict.seconds, 3), verdict.invariants)
    if directory:
        record.write(directory / RECORD)
    return record
