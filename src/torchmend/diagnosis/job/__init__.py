"""Joins what a job recorded about itself, watched or rehearsed, with its log and its machine."""
