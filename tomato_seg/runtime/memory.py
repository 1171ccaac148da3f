"""How much memory this process may take."""

TRIFLE = 1 << 27  # Asking the system about less than this would take longer than the job.


def available_bytes() -> int:
    """Return how much memory can be had without swapping, and within the limit of a container or a batch job."""
    import proclimits
    import psutil

    machine, budget = psutil.virtual_memory().available, proclimits.get_memory_budget()
    return machine if budget is None else min(machine, budget.available)
