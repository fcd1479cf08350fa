"""Both solvers of SocialLQ on CAREX, the Riccati test set of Benner, Laub and Mehrmann.

    python benchmarks/social_carex.py FILE.json

The file holds {"examples": [{"id": ..., "A": ..., "B": ..., "Q": ..., "R": ..., "X": ...}, ...]}.
The exit status is 1 if a solver returns a matrix that is wrong by more than 1e-6.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from meanfield.social import SocialLQ


def relative_error(example: dict, method: str) -> float:
    problem = SocialLQ(**{name: example[name] for name in "ABQR"}, G=0, D=1, Gamma=0, n_agents=1)
    return float(np.linalg.norm(problem.solve(method).P - example["X"]) / np.linalg.norm(example["X"]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    worst = 0.0
    for example in json.loads(parser.parse_args().file.read_text())["examples"]:
        for method in "schur", "value-iteration":
            try:
                error = relative_error(example, method)
                worst, outcome = max(worst, error), f"{error:.1e}"
            except ValueError as refusal:
                outcome = f"refused: {refusal}"
            print(f"{example['id']:10}{method:17}{outcome}")
    return int(worst > 1e-6)


if __name__ == "__main__":
    sys.exit(main())
