"""Soft actor-critic: the one learner behind LJSL, pretraining and CRABS."""
