"""Reinforcement learning that does not crash while it learns."""
