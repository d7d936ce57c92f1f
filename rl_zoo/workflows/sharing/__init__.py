"""Publishes an agent on the Hugging Face Hub."""
