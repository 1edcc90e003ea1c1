"""The measures, by the names that `--only` takes."""

from benchmarks.measures import bulk, changes, commands, dispatch, experiments, idle, lab, listings, output, scheduling

MEASURES = {
    "hand-over": dispatch.hand_over,
    "drain": dispatch.drain,
    "start": dispatch.start,
    "distinct-time": dispatch.distinct_time,
    "distinct-vram": dispatch.distinct_vram,
    "cli": commands.cli,
    "backlog": commands.backlog,
    "staging": bulk.staging,
    "scripts": bulk.scripts,
    "changes": changes.in_place,
    "report": listings.report,
    "ls-all": listings.ls_all,
    "squeue": listings.squeue,
    "text-filter": listings.text_filter,
    "idle": idle.idle,
    "followers": output.followers,
    "output": output.output,
    "metrics-hand-over": experiments.hand_over,
    "metrics-floods": experiments.floods,
    "compare": experiments.compare,
    "preemption": scheduling.preemption,
    "estimates": scheduling.estimates,
    "estimated-ls": scheduling.estimated_listing,
    "lab": lab.lab,
}
