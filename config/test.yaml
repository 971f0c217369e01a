# Every stage, on budgets too small to learn much.
seeds: [0]
tasks:
  cacc:
    methods: [sac, ljsl]
    ljsl: {steps: 400, evaluate_every: 200, evaluation_episodes: 2, final_episodes: 2}
  pointmess:
    methods: [ljsl]
    ljsl: {steps: 400, evaluate_every: 200, evaluation_episodes: 2, final_episodes: 2}
  tilt:
    methods: [sac, crabs]
    animate: true
    pretraining: {min_steps: 3000}
    crabs: {epochs: 2, rehearsal: {generations: 20}, certificate: {probe_states: 500}}
