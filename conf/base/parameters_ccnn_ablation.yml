# Each arm is the `ccnn` classifier's recipe with another network: one of `arms`, or any of timm by its name.
ccnn_ablation:
  trained: [CCNN, Default, mobilenetv3_small_100, resnet18.tv_in1k, mobilenetv2_100, mobilenetv4_conv_small]
  measured: [resnet50, vgg16, vgg19, inception_v4]  # Only size and latency: they are too heavy to train on a laptop.
  arms:
    CCNN: {network: {kind: ccnn}, resize: 256, training: {rate: 1.0e-3, encoder_rate: null}}
    Default: {}
