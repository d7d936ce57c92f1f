"""Talks to the Hugging Face Hub, and downloads agents from it."""
