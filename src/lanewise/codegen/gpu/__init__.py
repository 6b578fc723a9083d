"""GPU entry points. No thread talks to another, so a CPU can run a grid one thread at a time."""
