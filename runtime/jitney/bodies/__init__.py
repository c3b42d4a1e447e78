"""The tables that turn a request's body into an item, and a result into a reply."""
