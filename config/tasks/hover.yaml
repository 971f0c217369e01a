# Lower the tip of a double pendulum on a cart.
title: Hover
env: proofshield/Hover-v0
method_args: {sac-lagrangian: {multiplier: 10, rate: 3}}

safety:
  names: [cart position (m), first hinge (rad), second hinge (rad), cart velocity (m/s), first hinge velocity (rad/s),
    second hinge velocity (rad/s)]
  start: [0, 0, 0, 0, 0, 0]
  low: [-0.9, -0.5, null, null, null, null]
  high: [0.9, 0.5, null, null, null, null]
  angles: [second hinge (rad)]  # It may swing right round.
