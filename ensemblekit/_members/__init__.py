"""One base learner at a time: inspecting, wrapping, seeding and fitting it."""
