"""Serves an exported policy to real participants, and keeps the log that it can be rebuilt from."""
