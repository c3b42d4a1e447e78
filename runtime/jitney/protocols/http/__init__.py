"""The HTTP ports."""
