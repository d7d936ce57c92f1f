"""The policy classes that saved agents name by their import path. These modules must not move."""
