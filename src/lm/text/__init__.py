"""From files to token ids and back. Imports neither torch, Lightning nor Hydra."""
