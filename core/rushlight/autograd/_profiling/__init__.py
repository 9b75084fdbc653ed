"""What the profilers share: their events, and how those are recorded and shown."""
