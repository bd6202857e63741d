"""Cross-validate a recipe, then train a final model on all the data."""

import sys

from audiograph.config.command import execute
from audiograph.config.options import TrainOptions


def run(options: TrainOptions) -> int:
    from audiograph.reports.run_report import announce_run, draw_run
    from audiograph.training.crossval import cross_validate

    result = cross_validate(options, draw_run)
    return announce_run(result, to_stdout=options.out is None) if result else 0


if __name__ == "__main__":
    sys.exit(execute(run, sys.argv[1:]))
