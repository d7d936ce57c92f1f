"""This package holds the policy classes that saved agents name by their import path. Its modules must not move."""
