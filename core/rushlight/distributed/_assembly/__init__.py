"""Makes an MPI job of processes that something other than an MPI launcher has started."""
