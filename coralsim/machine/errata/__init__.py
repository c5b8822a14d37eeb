"""Noticing where the chip would not do what the specification says. `core.errata` lists the cases."""
