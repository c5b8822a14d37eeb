"""A profile's figures as text, as a page, as pictures and as a trace."""
