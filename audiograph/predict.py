"""Classify a recording, or every recording under a folder."""

import sys

from audiograph.config.command import execute
from audiograph.config.options import PredictOptions


def run(options: PredictOptions) -> int:
    from audiograph.inference.folder_job import FolderJob

    return FolderJob(options).run()


if __name__ == "__main__":
    sys.exit(execute(run, sys.argv[1:]))
