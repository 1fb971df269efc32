"""The worklist at the end of a recording."""

from monitor.evaluation.replay import ProgressCallback, Replay, ReplayResult
from monitor.model.worklist import WorklistEntry, rank_entries


def compute_worklist(
    replay: Replay, on_progress: ProgressCallback
) -> tuple[ReplayResult, list[WorklistEntry]]:
    runner = replay.create_runner()
    result, engine = replay.run(on_progress, runner=runner), runner.engine
    return result, rank_entries(
        entry for asset in engine.assets for entry in engine.get_worklist(asset)
    )
