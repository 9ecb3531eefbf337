# Each arm is the `swnet` recipe with these changes, on the same split, seed and budget.
swnet_ablation:
  tables:
    Spectra and baselines: [U-Net, FPN, DeepLabV3+, Vis, NIR, Vis+NIR]
    Modules: [Edge, CBAM, Edge+CBAM]
  arms:
    Vis: {bands: [visible]}
    NIR: {bands: [nir]}
    Vis+NIR: {bands: [visible, nir]}
    Edge: {network: {cbam: false}}
    CBAM: {network: {edge: false}}
    Edge+CBAM: {}
    U-Net: {network: {kind: baseline, name: unet, encoder: resnet18.tv_in1k}}
    FPN: {network: {kind: baseline, name: fpn, encoder: resnet18.tv_in1k}}
    DeepLabV3+: {network: {kind: baseline, name: deeplabv3plus, encoder: resnet18.tv_in1k}}
