"""Ways to train on a long tail, one file per method or family. `base.Method` is the interface."""
