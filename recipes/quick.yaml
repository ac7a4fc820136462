# The default on a CPU: a useful model in minutes.
backbone: facebook/dinov2-small
image: {size: 224, size_for_many: 168}
adapter_rank: 16
patch_dropout: 0.73
min_patches: 38
views_by_image: true  # for whoever turns cached_views on
probe: floor
epochs: 4
min_steps: 60
validate_every: 4
max_images_per_class: 400
batch_size: 32
learning_rate: 0.001
ifl_options: {relative: true, weights: [0.1, 0.5]}
augment: {crop_scale: 0.6, colour: 0.15}

unless_pretrained_transformer:
  backbone: resnet18
  image: {size: 112, size_for_many: null}
  adapter_rank: 0
  patch_dropout: 0
  epochs: 8
  validate_every: 1
  max_images_per_class: 700
  augment: {crop_scale: 0.7, colour: 0.1}
