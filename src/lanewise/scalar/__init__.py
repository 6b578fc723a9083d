"""The compiler of functions of numbers, whose branches and loops differ for each element.

`decode` and `blocks` turn bytecode into a control-flow graph. `flow` runs that once for all lanes,
with `machine` for the instructions of a block, and so builds `terms`. Those are closed into a
`Function`, which `operation` makes an element-wise operation and `tangents` differentiates.
"""
