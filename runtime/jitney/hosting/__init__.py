"""Which models a server holds, and how they come and go."""
