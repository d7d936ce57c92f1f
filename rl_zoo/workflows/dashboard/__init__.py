"""Serves the report's pages, and some more, for the runs under one folder. It reads only, and loads no model."""
