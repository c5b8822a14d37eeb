"""Test the articles' claims on the simulated machine, and write the figures into the README.md beside this.

The page has a pair of comments for each table, and only what is between them is replaced.
"""

import argparse
import re
from pathlib import Path

import operators
import streams
import transfers
from findings import ROOT, markdown

from coralsim.files import write_atomically

PAGE = ROOT / "benchmarks" / "claims" / "README.md"
EXPERIMENTS = {
    "Ping-pong": [streams.ping_pong, streams.few_blocks, streams.tiny_blocks, streams.third_buffer],
    "Multi-buffer pass": [streams.longest_stage, operators.shrunk_tiles],
    "Programming model": [transfers.dma_or_direct, transfers.fusion, transfers.chains],
    "Roofline and tuning": [streams.banks, operators.convolution],
    "Preloading": [operators.preloading],
}


def with_table(page: str, name: str, table: str) -> str:
    print(f"{name}\n\n{table}\n", flush=True)
    opening = f"<!-- {name} -->\n"
    page, count = re.subn(
        f"{opening}.*?<!-- end -->", lambda _: f"{opening}{table}\n<!-- end -->", page, flags=re.DOTALL
    )
    if count != 1:
        raise SystemExit(f"{PAGE} needs one place for the table {name}")
    return page


def main(output: Path) -> None:
    page = PAGE.read_text(encoding="utf-8")
    verdicts = [["Article", "Claim", "Here"]]
    for article, experiments in EXPERIMENTS.items():
        for experiment in experiments:
            finding = experiment()
            page = with_table(page, experiment.__name__, markdown(finding.rows))
            verdicts += [[article, claim, "holds" if holds else "**no**"] for claim, holds in finding.verdicts.items()]
    write_atomically(output, with_table(page, "verdicts", markdown(verdicts)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=PAGE, help="where the page goes")
    main(parser.parse_args().output)
