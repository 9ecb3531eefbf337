# The best recipe that we have measured. docs/uav.md gives the reasons, and docs/training.md the shared settings.
uav:
  tile: 1000             # The side of the tiles that an orthomosaic is cut into.
  gan: []                # The scales of the GAN's copies, where `gan` gives none.
  classifier_share: 0.4  # Of `minutes`, where there is a detector to train too.

  classifier:
    network: {kind: timm, encoder: convnext_tiny.in12k_ft_in1k}
    statistics: paper  # ImageNet's, which the encoder knows.
    resize: 160
    keep_shape: true   # Mirror a plant until it fills the square, and do not stretch it.
    flips: true        # Predict the mean of four flips and turns.
    balance: 0.5       # 1 shows every class equally often, 0 every plant.
    smoothing: 0.05
    augment: {warp: 0.6, zoom: 1.1, grow: 1.15, crowd: 0.15, light: 0.2, colour: 0.03}
    training:
      batch: 16
      epochs: 12
      least_steps: 150
      most_minutes: 30
      rate: 2.0e-3
      encoder_rate: 1.5e-4
      weight_decay: 0.05
      warmup: 0.1
      clip: 1
      average: 0.1
      validations: 3
      tolerance: 0.02

  # In the detector's second stage, a small classifier names the easy boxes. It differs from the one above in this.
  small_classifier: {network: {kind: timm, encoder: convnext_atto.d2_in1k}, resize: 96, flips: false, training: {encoder_rate: 4.0e-4}}
  small_share: 0.15      # Of the detector's minutes.

  detector:
    network: {kind: pyramid, encoder: convnext_atto.d2_in1k}
    statistics: paper
    crop: 320
    resize: null
    second_stage: null       # Whether the classifier has a say in each box's class; null leaves it to validation ...
    second_stage_gain: 0.02  # ... which must gain this much mAP, since it takes several times as long.
    augment: {warp: 0.8, zoom: 1.4, grow: 3, stretch: 1.5, light: 0.3, colour: 0.05, hue: 0.02, saturation: 0.3}
    training:
      batch: 4
      epochs: 60
      least_steps: 300
      most_steps: 20000
      most_minutes: 30
      rate: 3.0e-3
      encoder_rate: 2.0e-4
      weight_decay: 0.05
      warmup: 0.05
      clip: 5
      average: 0.1
      validations: 4
      tolerance: 0.05
