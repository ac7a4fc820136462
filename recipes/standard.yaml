# The default on a CUDA GPU: the model and rates of `quick`, with most of the patches, no cap and more epochs.
backbone: facebook/dinov2-small
image: {size: 224}
adapter_rank: 16
patch_dropout: 0.25
probe: floor
epochs: 20
min_steps: 60
batch_size: 64
learning_rate: 0.001
augment: {crop_scale: 0.6, colour: 0.15}
