"""The base of every error that a user can cause and mend."""


class ProofshieldError(Exception):
    """Its message names the cause, so commands and jobs print it without a traceback."""
