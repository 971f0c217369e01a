# Drive round a disc with noisy sensors, starting from a controller that only brakes.
title: Point
env: proofshield/Point-v0
method_args: {sac-lagrangian: {multiplier: 1, rate: 0.1}}

safety:
  names: [x (m), y (m), vx (m/s), vy (m/s)]
  start: [0, 0, 0, 0]
  low: [-1, -1.5, null, null]
  high: [2.5, 1.5, null, null]
  constraint: proofshield.envs.point:distance_to_disc
  free: [x (m), y (m)]
  controller: proofshield.envs.point:brake
