# BPaCo as its authors' script trains it, which differs from their paper: see docs/methods.md.
method: bpaco
method_options:
  classifier_views: first
  logit_compensation: false
  parametric_prior: false
  class_averaging: false
  prototype_norm: batch
  queue_size: 8192
  queue_fill: fifo
backbone: resnet50
pretrained: false
split: {cluster_backbone: resnet50}  # for --protocol
image: {size: 224}
epochs: 500
batch_size: 256
optimizer: sgd
learning_rate: 0.02
weight_decay: 0.0005
warmup: 0.02  # 10 epochs
augment:
  crop_scale: 0.08
  flip: horizontal
  rotate: 0
  colour: 0.4
  hue: 0.1
  randaugment: true
  second_view_grey: 0.2
  second_view_blur: 0.5
