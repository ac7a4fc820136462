# A linear probe on the frozen backbone: the figure that any fine-tuning has to beat.
method: probe
epochs: 0
backbone: facebook/dinov2-small
image: {size: 224}
trainable_blocks: 4  # nothing is trained: these two make it share its cache with `quick`
cached_views: 3

unless_pretrained_transformer:
  backbone: resnet18
  trainable_blocks: null
  cached_views: 0
