"""The commands' options and help, in one module for each kind of command.

Each command imports the engine inside its body, and only after checking its arguments. That keeps
`--help` and error messages quick, since importing torch takes seconds.
"""
