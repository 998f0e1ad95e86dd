"""The words for what is found on Ray."""

PHRASES = {
    "read_worker_log": "read its worker's log with `ray logs`",
    "raised_something": "it raised an exception",
    "raised": "it raised {exception}",
    "ask_for_memory": "ask for the memory that it needs with `memory=`, so that less runs beside it, or use a "
    "larger node",
    "killed_for_memory": "Ray killed it because its node was out of memory",
    "process_died": "its process died, as it does on a crash or when the kernel kills it for lack of memory",
    "read_dmesg": "look for an out-of-memory kill in the node's `dmesg`",
    "death_unrecorded": "its process ended, and this version of Ray does not say why",
    "dies_every_time": "it dies at every attempt. The last time, {cause}",
    "wait_or_read_stack": "wait, if it is loading something large; or see where it is with `ray stack` on its node",
    "ease_the_store": "pass smaller objects; run fewer at once; start nodes with more --object-store-memory",
    "slow_constructor": "it is still in its constructor, and holds its resources meanwhile",
    "fetching_arguments": "Ray is still fetching arguments, most likely because the object store has no room for them",
    "slow_environment": "Ray is still building its runtime environment ({parts:all}), or retrying an install that "
    "fails",
    "read_setup_log": "read runtime_env_setup-{job}.log among the logs of its node",
    "environment_failed": "its runtime environment could not be built[: {error}]",
    "correct_environment": "correct runtime_env and submit it again",
    "building_environment": "Ray is building its runtime environment, or fetching its arguments",
    "starting_worker": "Ray is starting a worker, or fetching its arguments",
    "store_limit": "the object store's limit on arguments in use",
    "constructor_runs": "its constructor runs",
    "arguments": "its arguments, which other tasks produce",
    "one_of_many_producers": "its arguments, probably the result of {name}, which was submitted just before it. It "
    "could also be that of {others:or}, among others",
    "likely_producer": "its arguments, probably the result of {name}[, which was submitted just before it. It "
    "could also be that of {others:or}]",
    "train_ended": "the Train run that seems to have asked for it has ended, and Ray drops the request within minutes",
    "train_about_to_ask": "it seems to be for a Train worker group that is about to be asked for",
    "trial_fails": "that trial fails, unless max_failures lets Tune retry it",
    "train_fails": "that Train run fails, unless max_failures lets it restart from a checkpoint",
    "dataset_may_fail": "its dataset may fail",
    "replicas_per_node": "at most {most} of {name} per node",
    "fallback_bundles": "fallback bundles",
    "topology_strategy": "a topology strategy",
}
