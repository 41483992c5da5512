"""Work that fits many times: folds, the bootstrap and selection."""
