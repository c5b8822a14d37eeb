"""GDB's remote protocol, served on the loopback interface."""
