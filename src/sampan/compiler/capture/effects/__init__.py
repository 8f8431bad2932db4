"""The changes that captured code made to outside objects, repeated after each run of the graph."""
