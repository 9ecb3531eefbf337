# XpressWeed as published. It gives no settings for the prior, which keeps those of conf/base.
xpressweed:
  needs_prior: true
  fcn: true
  maml: true
  meta: {order: 2}
  segmenter:
    flips: false
    augment:
      {flips: across, warp: 1, turn: 0, zoom: 1.1, shadow: 0.85, light: 0.2, contrast: 0, colour: 0, hue: 0.03,
       saturation: 0.2, blur: 0.3, noise: 0.3, paste: 0}
