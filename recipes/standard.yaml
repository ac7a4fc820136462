# The default on a GPU.
backbone: resnet50
image: {size: 224}
epochs: 40
batch_size: 64
learning_rate: 0.0005
weight_decay: 0.05
augment: {crop_scale: 0.4, colour: 0.2, hue: 0.02}
