"""Whole int8 networks, from a .tflite file to a timed program."""
