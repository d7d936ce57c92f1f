"""From tables, flags and overrides to a typed, frozen spec. Imports no torch."""
