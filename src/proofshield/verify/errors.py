"""The errors of the proof stage. This module is light, so that anything may import it."""

from proofshield.errors import ProofshieldError


class ProofError(ProofshieldError):
    """A model is not proved, so nothing may be built on it."""


class BackendError(ProofError):
    """A judge that was asked for is missing. The message says how to get it."""
