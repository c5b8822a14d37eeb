"""What a loop costs: its roofline, and a guess that ranks its forms."""
