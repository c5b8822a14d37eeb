"""How many slots each buffer gets, and where they lie in the DTCM."""
