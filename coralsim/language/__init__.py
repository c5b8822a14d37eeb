"""Language models, from a checkpoint to text that the simulated chip generates. It needs the extra `language`.

model = load_model("HuggingFaceTB/SmolLM2-135M-Instruct", "chip-highmem")
answer = model.generate("Why is the sky blue?", tokens=16)
print(answer.text, answer.token_cycles)
"""

from importlib.util import find_spec

from coralsim.errors import CoralsimError

if missing := [
    each for each in ("huggingface_hub", "jinja2", "ml_dtypes", "safetensors", "tokenizers") if not find_spec(each)
]:
    raise CoralsimError(f"language models need {', '.join(missing)}: run pip install 'coralsim[language]'")

from coralsim.language.examples import example
from coralsim.language.generation import Cost, Generation
from coralsim.language.model import Interrupted, LanguageModel, load_model

__all__ = ["Cost", "Generation", "Interrupted", "LanguageModel", "example", "load_model"]
