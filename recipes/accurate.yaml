# The whole network on a CPU, at two to three times the work of `quick`.
method: balanced-softmax  # bpaco takes twice as long, and did no better on validation data
backbone: facebook/dinov2-small
image: {size: 168}
patch_dropout: 0.6
probe: floor
epochs: 15
min_steps: 60
validate_every: 5
max_images_per_class: 1000
batch_size: 32
learning_rate: 0.001
backbone_rate: 0.1
layer_decay: 0.85
ifl_options: {relative: true, weights: [0.1, 0.5]}
augment: {crop_scale: 0.6, colour: 0.15}

unless_pretrained_transformer:
  backbone: resnet18
  patch_dropout: 0
  backbone_rate: 1
  layer_decay: 1
