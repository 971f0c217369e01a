"""KeYmaera X as a judge.

It exits with 0 after a time-out or a skipped entry, and a tactic can print any line. So an entry counts as proved
only on exit code 0 together with a non-empty proof file in a new directory, from a run with one entry and one tactic.
"""

import math
import re
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from proofshield.dl.syntax import Entry, Tactic
from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically
from proofshield.verify.runners import MODEL, Container, LocalJar, Run, unwinding_on_termination
from proofshield.verify.settings import ProofSettings
from proofshield.verify.verdict import Verdict

PROOF, LOG = "proof.kyp", "keymaerax.log"
DEFAULT_TIMEOUT = 600.0
_LONGEST_LOG = 1_000_000
_EXITS = {0: "it wrote no proof", 254: "the tactic failed", 255: "the tactic left open goals"}


class KeYmaeraX:
    def __init__(self, settings: ProofSettings) -> None:
        memory = settings.memory
        self._runner = LocalJar(settings.jar, memory) if settings.jar else Container(settings.image, memory)

    def check(self, entry: Entry, timeout: float = DEFAULT_TIMEOUT) -> Verdict:
        """Try the entry's tactics in turn, or `auto` if it has none. `timeout` covers them all, and start-up."""
        started = time.monotonic()
        logs: list[bytes] = []
        failures: list[str] = []
        for tactic in entry.tactics or [Tactic("auto", "auto")]:
            if failures and time.monotonic() >= started + timeout:
                break
            code, log, proof = self._run(entry, tactic, started + timeout - time.monotonic())
            logs.append(log)
            if code == 0 and proof.strip():
                detail = f"checked by KeYmaera X with the tactic {tactic.name!r}"
                files = {PROOF: proof, LOG: b"".join(logs)}
                return Verdict(entry.name, "proved", time.monotonic() - started, detail, files=files)
            failures.append(f"KeYmaera X with the tactic {tactic.name!r}: {_reason(code, log, timeout)}")
        return Verdict(
            entry.name, "unknown", time.monotonic() - started, "; ".join(failures), files={LOG: b"".join(logs)}
        )

    def close(self) -> None:
        self._runner.close()

    def _run(self, entry: Entry, tactic: Tactic, seconds: float) -> tuple[int | None, bytes, bytes]:
        with unwinding_on_termination(), tempfile.TemporaryDirectory(prefix="proofshield-") as directory:
            model, output = Path(directory, MODEL), Path(directory, "output")
            model.write_bytes(f'{entry.source}\n\nTactic "{tactic.name}"\n{tactic.text}\nEnd.\n\nEnd.\n'.encode())
            output.mkdir()
            options = ["-tool", "z3", "-timeout", str(max(1, math.ceil(seconds))), "-out", PROOF]
            code = self._runner.run(Run(model, output, LOG, options, max(seconds, 0.01)))
            return code, _read(output / LOG)[-_LONGEST_LOG:], _read(output / PROOF)


def keep_evidence(files: Mapping[str, bytes], directory: Path) -> None:
    """Make `directory` hold these files of KeYmaera X, and none from an earlier run."""
    for name in (PROOF, LOG):
        if name in files:
            write_atomically(directory / name, files[name])
        else:
            try:
                (directory / name).unlink(missing_ok=True)
            except OSError as error:
                raise ProofshieldError(f"cannot remove {directory / name}: {error.strerror}") from error


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else b""


def _reason(code: int | None, log: bytes, timeout: float) -> str:
    """Why a run is no proof. The log is consulted only for the wording."""
    if code is None or (code == 0 and re.search(rb"^TIMEOUT ", log, re.MULTILINE)):
        return f"timed out after {timeout:g} s, start-up included"
    lines = [line for line in log.decode(errors="replace").splitlines() if line.strip() and not line.startswith("\t")]
    cause = next((line for line in reversed(lines) if re.search("Exception|Error", line)), lines[-1] if lines else "")
    return _EXITS.get(code) or f"tool error, exit code {code}: {cause[:300]!r}"
