# The default on a CPU: a useful model in minutes.
backbone: facebook/dinov2-small
image: {size: 224}
adapter_rank: 16
patch_dropout: 0.73
min_patches: 38
probe: floor
epochs: 4
min_steps: 60
validate_every: 4
max_images_per_class: 400
batch_size: 32
learning_rate: 0.001
augment: {crop_scale: 0.6, colour: 0.15}
