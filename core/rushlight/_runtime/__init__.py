"""What a process has beside its tensors: generators, devices, child processes and shared memory."""
