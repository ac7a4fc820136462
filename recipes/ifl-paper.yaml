# The setting of the IFL paper. Choose the base method with --method; for a baseline, --set ifl=false.
method: ce
ifl: true
ifl_options: {discover: false, balance_classes: true, relative: false, weights: [0.001, 0.005]}
follow_ifl_code: true
backbone: resnext50_32x4d
pretrained: false
split: {cluster_backbone: resnet50}  # for --protocol
image: {size: 112}
epochs: 100
batch_size: 256
optimizer: sgd
momentum: 0
learning_rate: 0.1
weight_decay: 0.0005
schedule: method  # step decay for bbn, ldam and ride, and cosine for the rest
warmup: 0
augment: {crop_scale: 0.08, flip: horizontal, rotate: 0, colour: 0}
