"""How each primitive is spelled on each target."""
