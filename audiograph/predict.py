"""Classify a recording, every recording under a folder, or live audio."""

from audiograph.cli.command import UsesCheckpoint, execute
from audiograph.inference.decision import DecodeOptions
from audiograph.inference.folder_job import FolderJob, list_input
from audiograph.inference.job import PIPE, Job, JobOptions
from audiograph.inference.live_job import LiveJob
from audiograph.inference.predictor import Predictor
from audiograph.runtime.console import say
from audiograph.runtime.files import write_text


class PredictOptions(UsesCheckpoint, DecodeOptions, JobOptions):
    example = "audiograph predict input=recordings mode=events out=events.csv"


def run(options: PredictOptions) -> int:
    if options.snippets and "mode" not in options.model_fields_set:
        options = options.model_copy(update={"mode": "events"})
    decoding = options.part(DecodeOptions)
    found = None if options.input == PIPE else list_input(options.input)
    small_job = found is None or found.is_small()
    device = "cpu" if options.cluster else options.device  # with a cluster, this process scores nothing
    predictor = Predictor(options.checkpoint, device, options.batch_size, options.workers, small_job=small_job)
    job: Job = FolderJob(predictor, decoding, options, found) if found else LiveJob(predictor, decoding, options)
    status = job.run()
    if options.summary and job.tally.recordings:
        from audiograph.reports.survey import survey_page

        write_text(options.summary, survey_page(job.tally, options.input, predictor.path, decoding))
        say(f"summary written to {options.summary}")
    return status


if __name__ == "__main__":
    raise SystemExit(execute(run))
