# The whole network, in about an hour on a laptop.
method: balanced-softmax  # bpaco takes twice as long, and did no better on validation data
backbone: facebook/dinov2-small
image: {size: 168}
patch_dropout: 0.6
epochs: 15
validate_every: 5
max_images_per_class: 1000
batch_size: 32
learning_rate: 0.001
backbone_rate: 0.1
layer_decay: 0.85
augment: {crop_scale: 0.6, colour: 0.15}

unless_pretrained_transformer:
  backbone: resnet18
  patch_dropout: 0
  backbone_rate: 1
  layer_decay: 1
