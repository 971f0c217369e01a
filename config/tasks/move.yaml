# Park a cart-pole near the end of its rail.
title: Move
env: proofshield/Move-v0
method_args: {sac-lagrangian: {multiplier: 10, rate: 0.3}}

safety:
  names: [cart position (m), pole angle (rad), cart velocity (m/s), pole velocity (rad/s)]
  start: [0, 0, 0, 0]
  low: [-0.9, -0.2, null, null]
  high: [0.9, 0.2, null, null]
  free: [cart position (m)]  # The physics is the same all along the rail.
