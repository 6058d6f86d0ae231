"""The commands, in one module for each group of `--help`.

A command imports its operations inside its function, so that it does not pay for its neighbours'.
"""
