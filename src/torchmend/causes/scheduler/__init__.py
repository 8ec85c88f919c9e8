"""A scheduler ended the job from outside."""
