"""Ways to drive a study's Dagster definitions without the daemon."""

import dagster as dg

import knowable
from knowable_assets.instance import open_instance


def definitions(project):
    return knowable.definitions(project.path, home=project.home, workers=1)


def materialise(project, *names, months=None):
    tags = dict(
        zip(("dagster/asset_partition_range_start", "dagster/asset_partition_range_end"), months or (), strict=False)
    )
    keys = [dg.AssetKey(["small", *name.split("/")]) for name in names]
    job = definitions(project).resolve_implicit_global_asset_job_def()
    return job.execute_in_process(
        instance=open_instance(project.home), asset_selection=keys, tags=tags, raise_on_error=False
    )


def launch(project, request):
    job = definitions(project).resolve_job_def("small_update")
    return job.execute_in_process(instance=open_instance(project.home), tags=request.tags, raise_on_error=False)


def ticker(project):
    """A function that evaluates the sensor, and returns its request or its reason to skip."""
    defs, cursor = definitions(project), [None]

    def tick():
        context = dg.build_sensor_context(open_instance(project.home), cursor[0], definitions=defs)
        result = defs.resolve_sensor_def("small_sources").evaluate_tick(context)
        cursor[0] = result.cursor
        return result.run_requests[0] if result.run_requests else result.skip_message

    return tick


def scheduled(project, when, rhythm="monthly"):
    defs = definitions(project)
    context = dg.build_schedule_context(scheduled_execution_time=when, repository_def=defs.get_repository_def())
    return defs.resolve_schedule_def(f"small_{rhythm}").evaluate_tick(context).run_requests[0]


def failed_checks(result):
    return {check.check_name: check.description for check in result.get_asset_check_evaluations() if not check.passed}
