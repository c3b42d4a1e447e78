"""The processes that run a model, and how the front speaks to them."""
