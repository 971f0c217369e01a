"""CRABS for noisy systems, any safe set and a given controller: an action passes if a rehearsed return gets home."""
