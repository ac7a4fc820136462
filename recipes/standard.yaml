# The default on a GPU: the model and rates of `accurate`, on larger images, with more of their patches and no cap.
backbone: facebook/dinov2-small
image: {size: 224}
patch_dropout: 0.25
probe: floor
epochs: 30
min_steps: 60
batch_size: 64
learning_rate: 0.001
backbone_rate: 0.1
layer_decay: 0.85
ifl_options: {relative: true, weights: [0.1, 0.5]}
augment: {crop_scale: 0.6, colour: 0.15}

unless_pretrained_transformer:
  backbone: resnet50
  patch_dropout: 0
  epochs: 40
  learning_rate: 0.0005
  weight_decay: 0.05
  backbone_rate: 1
  layer_decay: 1
