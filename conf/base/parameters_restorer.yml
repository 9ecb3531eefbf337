# The GAN that `gan=1,2` turns on, in any pipeline that trains. docs/uav.md describes it.
restorer:
  method: gan        # Or `bicubic`: plain enlarged copies.
  checkpoint: null   # A GFPGAN or Real-ESRGAN file to use, in place of training one.
  widths: [64, 48, 32, 16]  # From the coarsest resolution to the finest. Four make crops of 64 pixels.
  perceptual_encoder: resnet18.tv_in1k
  share: 0.25        # Of `minutes`.
  prior_share: 0.15  # Of the GAN's training, for its decoder alone.
  losses: {pixel: 1, perceptual: 0.5, style: 1, adversarial: 0.005, r1: 1}
  training:
    batch: 8
    epochs: 20
    least_steps: 1000
    most_steps: 5000
    most_minutes: 15
    rate: 1.0e-3
    betas: [0.9, 0.99]
    warmup: 0.02
    average: 0.05
    validations: 4
    tolerance: 100  # No score tells a better GAN, so the last weights are kept.
