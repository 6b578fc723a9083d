"""A call from start to end: sort the arguments, trace, plan, launch."""
