"""The words for what is found on YARN."""

PHRASES = {
    "locality": "its list of hosts and racks",
    "placement_constraint": "the constraint {constraint}",
    "size_unknown": 'a container whose size the reply does not give[ (the scheduler says: "{diagnostics}")]',
    "master_not_registered": "its master has a container and has not registered, so room is not the cause[ (YARN "
    'says: "{said}")]',
    "read_master_log": "read that container's log: yarn logs -applicationId {id:shell} -am 1",
    "not_accepted": "the ResourceManager to accept it, and is {state}",
}
