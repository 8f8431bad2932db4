"""Records the API calls of a program as lines of text, and reads, checks and replays them."""
