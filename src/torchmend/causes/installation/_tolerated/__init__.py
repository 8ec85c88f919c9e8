"""Code that older releases let pass, and that only the values of a run show to be wrong."""
