# The default on a CPU: a useful model in minutes.
backbone: facebook/dinov2-small
image: {size: 224}
trainable_blocks: 4
cached_views: 3
views_by_image: true
patch_dropout: 0.75
probe: floor
epochs: 4
min_steps: 60
max_images_per_class: 400
batch_size: 32
learning_rate: 0.001
backbone_rate: 0.2
layer_decay: 0.8
ifl_options: {relative: true, weights: [0.1, 0.5]}
augment: {crop_scale: 0.7, colour: 0.1}

unless_pretrained_transformer:
  backbone: resnet18
  image: {size: 112}
  trainable_blocks: null
  cached_views: 0
  patch_dropout: 0
  epochs: 8
  max_images_per_class: 700
  backbone_rate: 1
  layer_decay: 1
