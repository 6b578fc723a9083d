"""The tests on other systems, CPUs, Pythons and library versions, from one Linux machine."""
