"""The process in which the embedded checker runs, so that it can be ended at any moment."""

import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

import z3

from proofshield.verify.judge import judge
from proofshield.verify.kernel.solver import OutOfTime
from proofshield.verify.verdict import Verdict


def serve(connection: Connection) -> None:
    """Answer each (entry, timeout) with any number of remarks and then a verdict, or None if time ran out."""
    sys.setrecursionlimit(20_000)
    z3.set_param("memory_max_size", 4096)  # Megabytes. A query that needs more stays unanswered.
    z3.Solver().check()  # Set up once what each forked solver needs.
    connection.send("ready")
    while True:
        entry, timeout = connection.recv()
        signal.setitimer(signal.ITIMER_REAL, timeout + 5)  # Ends this process should the caller have been killed.
        try:
            connection.send(judge(entry, timeout, connection.send))
        except OutOfTime:
            connection.send(None)
        except (RecursionError, MemoryError):
            connection.send(Verdict(entry.name, "unknown", 0.0, "its proof is too large for the embedded checker"))
        signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # The caller has gone.
        serve(Connection(int(sys.argv[1])))
