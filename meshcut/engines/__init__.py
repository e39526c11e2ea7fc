"""Minimisers of a mesh energy: the exact max-flow and the dual sweeps."""
