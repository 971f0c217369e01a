"""The process in which the embedded checker runs, so that it can be ended at any moment and Z3 stays out of the caller."""

import signal
import sys
from multiprocessing.connection import Connection

import z3

from proofshield.verify.judge import judge
from proofshield.verify.kernel.solver import OutOfTime


def serve(connection: Connection) -> None:
    """Answer each (entry, timeout) with any number of remarks and then a verdict, or None if time ran out."""
    sys.setrecursionlimit(20_000)
    z3.Solver().check()  # Set up once what each forked solver needs.
    connection.send("ready")
    while True:
        try:
            entry, timeout = connection.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_REAL, timeout + 5)  # Ends this process should the caller have been killed.
        try:
            connection.send(judge(entry, timeout, connection.send))
        except OutOfTime:
            connection.send(None)
        signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
