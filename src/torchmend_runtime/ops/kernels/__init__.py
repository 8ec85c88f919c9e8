"""Stand-ins for the functions of compiled extensions, with their arguments and outside autograd.

`torchmend fix --portable` copies these files into a project, so each imports no other stand-in.
"""
