"""From a schedule to assembly."""
