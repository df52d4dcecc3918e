"""Many runs in one folder: grids and searches, on any Hydra launcher."""
