# A linear probe on the frozen backbone of `quick`: the figure that any fine-tuning has to beat.
method: probe
epochs: 0
backbone: facebook/dinov2-small
image: {size: 224}
