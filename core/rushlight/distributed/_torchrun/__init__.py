"""The launcher. On each machine an agent starts the ranks, watches them, and ends or restarts them all together."""
