"""The words for what is found on YARN."""

PHRASES = {
    "locality": "its list of hosts and racks",
    "placement_constraint": "the constraint {constraint}",
    "size_unknown": 'a container whose size the reply does not give[ (the scheduler says: "{diagnostics}")]',
    "not_accepted": "the ResourceManager to accept it, and is {state}",
}
