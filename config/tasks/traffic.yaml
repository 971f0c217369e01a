# Follow up to five cars that brake at will, enter and leave. The actions are discrete, so PPO stands in for SAC.
title: Traffic
env: proofshield/Traffic-v0
method_args: {sac-lagrangian: {multiplier: 100, rate: 3}}
ljsl:
  steps: 50000
  evaluate_every: 10000
  evaluation_episodes: 20
  final_episodes: 100
  learner: ppo
  ppo: {discount: 0.95, gae_lambda: 0.9, learning_rate: 0.001, rollout: 1024, batch: 128}
shields:
  ljsl:
    model: proofs/traffic.kyx
    values: {T: 0.25, A: 2, B: 6}
    for_each: [xo, vo, ao]
    hidden: [ao]
