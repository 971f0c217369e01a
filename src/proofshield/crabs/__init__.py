"""CRABS: reinforcement learning behind a barrier certificate that is learned together with the dynamics."""
