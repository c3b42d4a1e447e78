"""How each server is configured, started and spoken to."""
