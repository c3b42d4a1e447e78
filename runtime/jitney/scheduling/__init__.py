"""One queue for each model, and the choice of what runs next."""
