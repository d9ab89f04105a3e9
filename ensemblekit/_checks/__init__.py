"""`check_combiner` and `check_sampler`: the plugin protocol as checks that anyone can run."""
