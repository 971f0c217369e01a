# Goal Finding among ten moving obstacles. A crash is a contact while the robot moves.
title: Crowd
env: proofshield/Crowd-v0
env_args: {obstacles: 10}
method_args: {sac-lagrangian: {multiplier: 10, rate: 0.3}}
ljsl:
  steps: 10000
  evaluate_every: 2000
  evaluation_episodes: 20
  final_episodes: 100
  sac: {temperature: 0.05, target_entropy: -6, discount: 0.98, polyak: 0.01}
shields:
  ljsl:
    model: proofs/crowd.kyx
    values: {T: 0.1, A: 2, B: 2, C: 4, play: 0.2, V: 1, buffer: 0.5}
    for_each: [ox, oy, ux, uy]
    hidden: [ux, uy]
