seeds: [0]
tasks:
  tank:
    title: Water tank
    env: tank:Tank-v0  # imports tank.py, which registers Tank-v0
    methods: [sac, ljsl]  # without a shield, and with the one below
    ljsl: {steps: 2000, evaluate_every: 400, evaluation_episodes: 5}
    shields:
      ljsl:
        model: tank.kyx
        values: {T: 0.5, H: 2, k: 2, P: 0.05}
