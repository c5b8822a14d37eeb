"""Whole networks, from a .tflite file to a timed program.

network = compile_model("kws.tflite", "chip")
inference = network.run(features)
print(inference.cycles, inference.outputs[0])
"""

from coralsim.network.advice import Advice
from coralsim.network.compiled import DEFAULT_MACHINE, Network, compile_model
from coralsim.network.ends import End
from coralsim.network.examples import example
from coralsim.network.inference import Inference
from coralsim.network.media import read_media
from coralsim.network.sweeping import sweep_model
from coralsim.reporting.layers import LayerResult

__all__ = [
    "DEFAULT_MACHINE",
    "Advice",
    "End",
    "Inference",
    "LayerResult",
    "Network",
    "compile_model",
    "example",
    "read_media",
    "sweep_model",
]
