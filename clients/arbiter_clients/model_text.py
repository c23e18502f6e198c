"""What `/model` and `arbiterctl models` both say."""


def default_set(given: str, full_id: str, note: str, in_force: str) -> str:
    """`full_id` is `given` after aliases, and `in_force` is what `model.get` says afterwards."""
    overridden = (
        "" if in_force in (given, full_id) else f"ARBITER_MODEL is set to {in_force}, and wins over it."
    )
    return " ".join(filter(None, [f"The default model is now {full_id}.", overridden, note]))
