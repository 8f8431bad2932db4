"""The bytecode route: interprets any function, compiling the stretches between graph breaks."""
