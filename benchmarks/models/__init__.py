"""The model code that every server runs, in jitney's interface. Each file stands alone, as a user's would."""
