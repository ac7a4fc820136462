# For comparing methods on a CPU: about a minute a run, once the frozen blocks' output is cached.
backbone: facebook/dinov2-small
image: {size: 112}
trainable_blocks: 2
cached_views: 2
patch_dropout: 0.75
probe: floor
epochs: 5
min_steps: 40
validate_every: 4
max_images_per_class: 400
batch_size: 64
learning_rate: 0.002
backbone_rate: 0.2
layer_decay: 0.8
augment: {crop_scale: 0.7, colour: 0.1}
