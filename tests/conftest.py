import signal

from hypothesis import HealthCheck, settings

# A shell ignores Ctrl-C in its background jobs, and the tests that send it would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
