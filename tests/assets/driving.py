"""Ways to drive a study's Dagster definitions without the daemon."""

import dagster as dg

import knowable
from knowable_assets.instance import open_instance
from knowable_assets.partitions import RANGE_END_TAG, RANGE_START_TAG


def definitions(project, switched_on=False):
    return knowable.definitions(project.path, home=project.home, workers=1, switched_on=switched_on)


def key(name):
    return dg.AssetKey(["small", *name.split("/")])


def materialise(project, *names, partitions=None):
    """Do as a person does in the UI. `partitions` are the first and the last."""
    tags = dict(zip((RANGE_START_TAG, RANGE_END_TAG), partitions or (), strict=False))
    job = definitions(project).resolve_implicit_global_asset_job_def()
    return job.execute_in_process(
        instance=open_instance(project.home), asset_selection=list(map(key, names)), tags=tags, raise_on_error=False
    )


def launch(project, request):
    job = definitions(project).resolve_job_def(request.job_name or "small_update")
    return job.execute_in_process(
        instance=open_instance(project.home),
        asset_selection=request.asset_selection,
        partition_key=request.partition_key,
        tags=request.tags,
        raise_on_error=False,
    )


class Sensor:
    """The study's sensor, beside a schedule that is on unless `schedule_is_on` says otherwise."""

    def __init__(self, project, schedule_is_on=True):
        self.project = project
        self.definitions = definitions(project, schedule_is_on)
        self.cursor = None

    def tick(self):
        """Return its request, or its reason to skip."""
        context = dg.build_sensor_context(open_instance(self.project.home), self.cursor, definitions=self.definitions)
        result = self.definitions.resolve_sensor_def("small_sources").evaluate_tick(context)
        self.cursor = result.cursor
        return result.run_requests[0] if result.run_requests else result.skip_message

    def settle(self, until="Nothing is new."):
        """Launch what it asks for until it gives this reason to skip, and return the requests."""
        requests = []
        for _ in range(12):
            answer = self.tick()
            if isinstance(answer, dg.RunRequest):
                requests.append(answer)
                launch(self.project, answer)
            elif "completely written" not in answer:
                assert until in answer
                return requests
        raise AssertionError(f"the sensor goes on asking: {list(map(described, requests))}")


def described(request):
    """The last names of a request's assets, and its origins if it has any."""
    names = " ".join(key.path[-1] for key in request.asset_selection)
    return f"{names} {request.tags.get('knowable/months', '')}".strip()


def scheduled(project, when, rhythm="monthly"):
    defs = definitions(project)
    context = dg.build_schedule_context(scheduled_execution_time=when, repository_def=defs.get_repository_def())
    return defs.resolve_schedule_def(f"small_{rhythm}").evaluate_tick(context).run_requests[0]


def failed_checks(result):
    return {check.check_name: check.description for check in result.get_asset_check_evaluations() if not check.passed}


def latest_check(project, asset, name):
    record = open_instance(project.home).get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key(asset), name))
    return record.evaluation


def shown(project, asset, partition=None):
    """The metadata of an asset's newest materialisation."""
    wanted = dg.AssetRecordsFilter(key(asset), asset_partitions=[partition] if partition else None)
    (record,) = open_instance(project.home).fetch_materializations(wanted, 1).records
    return {name: entry.value for name, entry in record.asset_materialization.metadata.items()}
