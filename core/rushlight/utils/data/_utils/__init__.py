"""The parts of a loader. Programs import from `collate` and `worker` under these names."""
