"""Say where a model stands, from what was observed. Pure: the time is an argument."""
