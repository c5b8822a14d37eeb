"""How generated code copies, waits and multiplies on each machine, and what that costs."""

from coralsim.config import Config
from coralsim.pipeline.targets.article import ArticleTarget
from coralsim.pipeline.targets.chip import ChipTarget, ZvtTarget
from coralsim.pipeline.targets.target import Target

__all__ = ["Target", "target_of"]


def target_of(config: Config) -> Target:
    if config.has_engines:
        return ArticleTarget(config)
    return ZvtTarget(config) if config.has("Zvt") else ChipTarget(config)
