"""Publishing an agent on the Hub."""
