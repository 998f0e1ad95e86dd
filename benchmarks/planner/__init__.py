"""Both planning efforts beside Ray's own planners. See docs/planner.md."""
