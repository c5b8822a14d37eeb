"""What reports of compiled code share, for networks and language models alike."""
