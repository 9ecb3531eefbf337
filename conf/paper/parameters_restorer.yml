# GFPGAN's losses and optimiser. Its 800,000 steps are left to `restorer.training.steps`.
restorer:
  losses: {pixel: 0.1, perceptual: 1, style: 50, adversarial: 0.1, r1: 10}
  training: {rate: 2.0e-3, betas: [0, 0.99]}
