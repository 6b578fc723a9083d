"""From stages to loop nests: layouts, the order of axes, blocking, and the splitting of folds."""
