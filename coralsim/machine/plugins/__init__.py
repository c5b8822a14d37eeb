"""Plug-ins at work: their functions joined to one machine's registers, memory and time."""
