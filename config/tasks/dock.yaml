# The car of cacc, paid for getting close to the wall soon. Higher limits earn more.
title: Dock
env: proofshield/Dock-v0
ljsl:
  steps: 3000
  evaluate_every: 500
  evaluation_episodes: 1  # Start and policy are deterministic.
shields:
  ljsl:
    model: proofs/cacc.kyx
    values: {T: 0.1, k: 2, A: 10, B: 10}
  jsl:
    model: proofs/cacc.kyx
    values: {T: 0.1, k: 1, A: 10, B: 10}
