NUDGES = {}
