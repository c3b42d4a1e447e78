"""Hugging Face models of text and images."""
