# The default on a CPU: a useful model in minutes.
backbone: resnet18
image: {size: 112}
epochs: 8
max_images_per_class: 700
batch_size: 32
learning_rate: 0.001
augment: {crop_scale: 0.7, colour: 0.1}
