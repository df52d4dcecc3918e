"""One run from its config to its folder: settings, auto choices, training and the figures after it."""
