"""The CPU loop of a reduction or a scan.

It takes a strip of outputs at a time and keeps their states on the stack. The order in which a
state meets its elements follows from the nest alone, never from the target's vector width.
"""
