"""Train a grid of variants on paired folds and seeds, probe them with time shifts, and compare them."""

from audiograph.ablation.grid import Study, arms_of
from audiograph.cli.command import Options, execute
from audiograph.config.fields import Location
from audiograph.config.recipe import Recipe
from audiograph.config.running import Experiment
from audiograph.models.size import check_size
from audiograph.runtime.console import say


class AblateOptions(Options, Experiment, Recipe, Study):
    example = "audiograph ablate recipe=time_shift folds=1,2 seeds=0,1 out=runs/shift"

    checkpoint: Location | None = None
    """Probe this model instead of training any."""


def run(options: AblateOptions) -> int:
    if not options.checkpoint and options.data.kind != "tu":
        for arm in arms_of(options, options.part(Recipe)):
            check_size(arm.recipe)
    from audiograph.ablation.study import probe_checkpoint, run_study
    from audiograph.reports.study_report import draw_study, study_text

    if options.checkpoint:
        result = probe_checkpoint(options.checkpoint, options.part(Recipe), options, draw_study)
    else:
        result = run_study(options, options.part(Recipe), options, draw_study)
    (say if options.out else print)(study_text(result))
    say(f"report: {result.folder / 'report.html'}")
    return 1 if result.results["skipped"] else 0


if __name__ == "__main__":
    raise SystemExit(execute(run))
