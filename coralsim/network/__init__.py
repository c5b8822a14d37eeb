"""Whole networks, from a .tflite file to a timed program.

network = compile_model("kws.tflite", "chip")
inference = network.run(features)
print(inference.cycles, inference.outputs[0])
"""

from coralsim.network.compiled import Network, compile_model
from coralsim.network.ends import End
from coralsim.network.examples import example
from coralsim.network.inference import Inference, LayerResult

__all__ = ["End", "Inference", "LayerResult", "Network", "compile_model", "example"]
