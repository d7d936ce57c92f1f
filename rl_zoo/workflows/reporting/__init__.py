"""Reads runs, groups those that are alike, and compares the groups. It needs no torch."""
