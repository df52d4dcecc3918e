"""Using a model file. Imports neither torch, Lightning nor Hydra."""
