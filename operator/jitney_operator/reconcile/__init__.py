"""Bring one model in line with its spec: observe, plan, apply, report."""
