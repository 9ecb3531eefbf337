# The best recipe that we have measured. docs/xpressweed.md gives the reasons, and docs/training.md the shared settings.
xpressweed:
  patch: [512, 768]   # The least height and width of the patches that large training images are cut into.
  needs_prior: false  # Without `leaves` or `prior`, start from the encoder's ImageNet weights alone.
  prior_share: 0.5    # Of `minutes`, where a prior is trained.
  collages: {count: 600, side: 256, leaves: 5}
  fcn: false          # The paper's light FCN, in place of the network below.
  maml: false         # Meta-learning, in place of plain fine-tuning.
  self_train: false   # Also learn from the source's images that have no labels.
  rehearse: false     # With `base`, go over some of its own training images too.

  segmenter:          # As in parameters_swnet.yml.
    classes: all
    statistics: paper
    crop: 256
    resize: null
    flips: null
    network:
      {kind: swnet, encoder: convnext_atto.d2_in1k, widths: [64, 96, 128], residuals: 1, norm: batch, gates: local,
       cbam: false, edge: false, nir_stream: false}
    augment: {warp: 0.7, zoom: 1.3, light: 0.15, colour: 0.02, paste: 0.2}
    training:
      batch: 4
      epochs: 60
      least_steps: 1200
      most_steps: 20000
      most_minutes: 30
      rate: 3.0e-3
      encoder_rate: 6.0e-4
      weight_decay: 0.05
      warmup: 0.05
      average: 0.1
      validations: 3
      tolerance: 0.1    # A few validation patches say little, so the last weights win unless they are far worse.
      goal: miou
      class_weights: [0.3, 1, 1.5, 2]
      pooled_iou: true
      boundary_gain: 0
    pure_plots: null
    light: null

  for_fcn:       # What changes in `segmenter` for the FCN ...
    bands: [visible]
    network: {kind: fcn}
    training: {encoder_rate: null, loss: cross_entropy, class_weights: [0.75, 1.5, 2.2, 2.6, 3.0, 5.0]}
  for_collages:  # ... for the prior ...
    flips: false
    augment: {paste: 0}
    training: {epochs: 8, loss: cross_entropy, class_weights: [0.75, 1.5]}
  for_adding:    # ... and with `base`.
    training: {least_steps: 300, rate: 1.0e-3, encoder_rate: 5.0e-5, frozen_norms: true, class_weights: null}

  self_training:  # With `self_train`, a first segmenter labels the images for a second.
    most_pixels: 8          # Of images without labels, for each labelled pixel.
    least_probability: 0.6  # The first segmenter labels only pixels of which it is this sure.
    labelled_share: 0.33    # The share of the second one's training that goes to the true labels.
    longer: 2.5             # The second takes this many times the steps, and of the time ...
    augment: {zoom: 1.5, blur: 0.1, light: 0.3, colour: 0.05, splice: 0.3, paste: 0.4}  # ... on harder crops.

  meta:            # MAML's inner loop, its episodes and its outer loop.
    order: 1       # As in the authors' code. Their text says 2.
    steps: 20
    rate: 1.0e-3
    clamp: 1
    per_epoch: 10  # Episodes.
    episode: {ways: 3, support: 12, query: 10}
    training: {batch: 1, epochs: 25, rate: 1.0e-3, schedule: step, clip: 1, validations: 2, tolerance: 0.1}
