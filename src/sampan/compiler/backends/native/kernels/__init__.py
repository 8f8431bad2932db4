"""The kernel generators: Python functions that write loops over explicit vectors."""
