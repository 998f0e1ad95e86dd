"""Scaling as pure functions: `step.step` chooses actions, and `outcomes` notes what became of them."""
