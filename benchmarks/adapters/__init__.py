"""What runs inside each peer's own environment: the few lines that give it a workload's model."""
