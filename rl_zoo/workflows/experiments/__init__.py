"""Trains the runs that one `train` command describes: a single run, several seeds, a sweep or an experiment file."""
