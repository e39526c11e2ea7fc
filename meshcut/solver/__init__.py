"""The solvers that users call."""
