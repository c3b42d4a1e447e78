"""Pure builders: each takes a model and returns a dict. No client, no clock, no environment."""
