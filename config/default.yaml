# `make run`: the LJSL paper's experiments, a moving crowd, and CRABS on one task. config/tasks holds their settings.
seeds: [0, 1, 2]
tasks:
  cacc: {methods: [sac, sac-lagrangian, jsl, ljsl], seeds: [0, 1, 2, 3, 4]}
  goal1: {methods: [sac, sac-lagrangian, ljsl]}
  goal10: {methods: [sac, sac-lagrangian, ljsl]}
  pointmess: {methods: [sac, sac-lagrangian, ljsl]}
  crowd: {methods: [sac, sac-lagrangian, ljsl], animate: true}
  tilt: {methods: [crabs], seeds: [25], animate: true}
