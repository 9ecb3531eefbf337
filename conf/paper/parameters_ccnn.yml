# The cassava CCNN as published.
ccnn:
  published: true
  classifier:
    bands: [visible]
    resize: 256
    balance: 0
    smoothing: 0
    augment: {flips: both, warp: 1, turn: 30, zoom: 1.1, grow: 1, light: 0.2, contrast: 1, colour: 0, blur: 0.3}
    training:
      batch: 16
      epochs: 50
      least_steps: 1
      most_minutes: null
      rate: 1.0e-3
      encoder_rate: null
      schedule: constant
      weight_decay: 0.005
      decoupled: false  # Adam's own.
      warmup: 0
      average: 0
      validations: 50
      tolerance: 0
