"""Action-centred Bayesian linear Thompson sampling, and the published algorithms built on it."""
