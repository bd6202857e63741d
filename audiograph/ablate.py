"""Train a grid of variants on paired folds and seeds, probe them with time shifts, and compare them."""

import sys

from audiograph.ablation.grid import Study
from audiograph.cli.command import execute
from audiograph.cli.options import Experiment
from audiograph.config.fields import Location
from audiograph.config.recipe import Recipe
from audiograph.runtime.console import say


class AblateOptions(Experiment, Study):
    example = "audiograph ablate recipe=time_shift folds=1,2 seeds=0,1 out=runs/shift"

    checkpoint: Location | None = None
    """Probe this model instead of training any."""


def run(options: AblateOptions) -> int:
    from audiograph.ablation.study import probe_checkpoint, run_study
    from audiograph.reports.study_report import draw_study, study_text
    from audiograph.training.folds import Resources
    from audiograph.training.run_folder import Destination

    recipe, to = options.part(Recipe), Destination(options.out, options.recipe, options.overwrite)
    if options.checkpoint:
        result = probe_checkpoint(options.checkpoint, recipe, to, options.folds, options.device, draw_study)
    else:
        resources = Resources(options.device, options.threads, options.workers, options.cluster)
        result = run_study(options.part(Study), recipe, to, options.folds, resources, draw_study)
    (say if options.out else print)(study_text(result))
    say(f"report: {result.folder / 'report.html'}")
    return 1 if result.results["skipped"] else 0


if __name__ == "__main__":
    sys.exit(execute(run, sys.argv[1:]))
