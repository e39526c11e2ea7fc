"""The free energy: its value, derivatives, stationary points and local descent."""
