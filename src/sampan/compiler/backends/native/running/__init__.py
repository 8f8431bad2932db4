"""Plans, and what runs them: the machine, its threads and its memory."""
