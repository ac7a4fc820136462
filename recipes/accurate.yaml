# `quick` with more pixels, patches, images and epochs, at about four times the work.
method: balanced-softmax  # bpaco takes twice as long, and did no better on validation data
backbone: facebook/dinov2-small
image: {size: 224}
adapter_rank: 16
patch_dropout: 0.65
min_patches: 38
probe: floor
epochs: 10
min_steps: 60
validate_every: 5
max_images_per_class: 1000
batch_size: 32
learning_rate: 0.001
augment: {crop_scale: 0.6, colour: 0.15}
