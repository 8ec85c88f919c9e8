"""Runs a command so that it leaves no trace. docs/sandbox.md says what a user can count on.

`session` is torchmend's side. The other modules run in the keeper, a process that stands between
torchmend and the job, and that ends the job and tidies up even if torchmend is killed.
"""
