"""Classify a recording, or every recording under a folder."""

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.inference.decision import DecodeOptions
from audiograph.inference.folder_job import FolderJob, FolderOptions
from audiograph.inference.predictor import Predictor


class PredictOptions(UsesCheckpoint, DecodeOptions, FolderOptions):
    example = "audiograph predict input=recordings mode=events out=events.csv"


def run(options: PredictOptions) -> int:
    predictor = Predictor(options.checkpoint, options.device, options.batch_size, options.workers)
    return FolderJob(predictor, options.part(DecodeOptions), options).run()


if __name__ == "__main__":
    raise SystemExit(execute(run))
