"""What knows nothing of tensors or backends: dtypes, layouts, caches and trees."""
