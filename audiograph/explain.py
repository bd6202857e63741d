"""Show a clip's graph, the moments that pooling grouped, and how much each group mattered."""

import sys

from audiograph.config.command import execute
from audiograph.config.options import ExplainOptions


def run(options: ExplainOptions) -> int:
    from audiograph.inference.explanation import explain
    from audiograph.reports.explanation_page import check_destination, publish_explanation

    check_destination(options.out, options.overwrite)
    publish_explanation(explain(options), options.out)
    return 0


if __name__ == "__main__":
    sys.exit(execute(run, sys.argv[1:]))
