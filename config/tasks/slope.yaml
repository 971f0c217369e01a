# Stop a train close to a signal, on an unknown slope and with noisy sensors.
title: Slope
env: proofshield/Slope-v0
env_args: {grade: 0.01}
method_args: {sac-lagrangian: {multiplier: 1, rate: 0.1}}
ljsl:
  steps: 10000
  evaluate_every: 2000
  evaluation_episodes: 5
  final_episodes: 20
  sac: {temperature: 0.05, discount: 0.98, polyak: 0.02}
shields:
  # It starts from the steepest grade that the track may have, 7%.
  ljsl: &shield
    model: proofs/slope.kyx
    values: {T: 0.5, A: 1, B: 1, signal: 200, steepest: 0.69, e: 0}
    hidden: [slope]
    noise: {x: 0.1, v: 0.02, w: 0.3}
    risk: 1.0e-6
  # It puts no trust in the accelerometer, and so keeps that worst case.
  jsl:
    <<: *shield
    values: {T: 0.5, A: 1, B: 1, signal: 200, steepest: 0.69, e: 100}
