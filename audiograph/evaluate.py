"""Score a checkpoint on labelled recordings."""

import sys

from audiograph.config.command import execute
from audiograph.config.options import EvaluateOptions


def run(options: EvaluateOptions) -> int:
    from audiograph.reports.evaluation_report import check_evaluation_free, publish_evaluation
    from audiograph.training.evaluation import evaluate

    check_evaluation_free(options.out, options.overwrite)
    return publish_evaluation(evaluate(options), options.out)


if __name__ == "__main__":
    sys.exit(execute(run, sys.argv[1:]))
