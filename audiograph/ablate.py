"""Train a grid of variants on paired folds and seeds, probe them with time shifts, and compare them."""

import sys

from audiograph.config.command import execute
from audiograph.config.options import AblateOptions


def run(options: AblateOptions) -> int:
    from audiograph.ablation.study import run_study
    from audiograph.reports.study_report import announce_study, draw_study

    return announce_study(run_study(options, draw_study), to_stdout=options.out is None)


if __name__ == "__main__":
    sys.exit(execute(run, sys.argv[1:]))
