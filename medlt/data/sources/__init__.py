"""One module for each way that a dataset lies on disk. Each gives a `Draft`, which `assembly` makes a manifest."""
