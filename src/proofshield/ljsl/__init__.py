"""Learnable justified speculative learning: SAC behind a shield that learns the limits of the system."""
