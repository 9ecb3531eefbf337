# Each arm is the `xpressweed` recipe with these changes, on the same patches and seed.
xpressweed_ablation:
  patches: [20, 80]
  tables:
    arms: [MAML alone, Prior and fine-tuning, Prior and MAML, ImageNet and fine-tuning, ImageNet and prior]
  arms:
    MAML alone: {fcn: true, needs_prior: false, maml: true}
    Prior and fine-tuning: {fcn: true, needs_prior: true, maml: false}
    Prior and MAML: {fcn: true, needs_prior: true, maml: true}
    ImageNet and fine-tuning: {fcn: false, needs_prior: false, maml: false}
    ImageNet and prior: {fcn: false, needs_prior: true, maml: false}
