"""Compare the signatures in thawgraph.v1 with TensorFlow's.

    python -m oracle.check_signatures

A call that TensorFlow accepts must bind the same way here: the same parameters in the same order, with the same
defaults. We may add optional ones after them.
"""

import inspect
import os
import sys

from scripts.api_goldens import is_ours, members, public_modules

Parameter = inspect.Parameter
_RECEIVERS = ("self", "cls", "instance")  # a decorator of the cells' `build` gives `self` the last name


def parameters(function):
    """CsvDataset wraps another class's constructor, and so shows a parameter that it does not take."""
    own = inspect.signature(function, follow_wrapped=False).parameters.values()
    passes_on = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in own)
    return list(inspect.signature(function).parameters.values() if passes_on or not inspect.isclass(function) else own)


def difference(ours, theirs):
    try:
        mine, wanted = parameters(ours), parameters(theirs)
    except (TypeError, ValueError):
        return None  # native code tells no signature
    by_name = {parameter.name: parameter for parameter in mine}
    for place, parameter in enumerate(wanted):
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD) or parameter.name in _RECEIVERS:
            continue
        if (found := by_name.get(parameter.name)) is None:
            return f"lacks {parameter.name}"
        if parameter.kind is not Parameter.KEYWORD_ONLY and (
            mine.index(found) != place or found.kind is found.KEYWORD_ONLY
        ):
            return f"has {parameter.name} in another place"
        if parameter.default is not Parameter.empty and not same_default(found.default, parameter.default):
            return f"has {found.name}={found.default!r} for {parameter.default!r}"
    return None


def same_default(ours, theirs):
    if ours is Parameter.empty:
        return False
    if isinstance(theirs, bool | int | float | str | tuple | list | None):
        return ours == theirs or (isinstance(theirs, list) and ours == tuple(theirs))
    return str(getattr(ours, "name", "")) == str(getattr(theirs, "name", ""))  # types and enums; the rest are objects


def pairs(tf):
    """Yield (name, ours, theirs) for the functions, classes and methods that both have."""
    for name, module in public_modules():
        if not name.startswith("thawgraph.v1") or ".contrib" in name:
            continue
        twin = tf
        for part in name.split(".")[2:]:
            twin = getattr(twin, part, None)
        for key, ours in members(module):
            theirs = getattr(twin, key, None)
            if not callable(ours) or theirs is None or not is_ours(ours if hasattr(ours, "__name__") else type(ours)):
                continue
            yield f"{name}.{key}", ours, theirs
            for method in dir(ours) if inspect.isclass(ours) else ():
                if (
                    method[0] != "_"
                    and inspect.isfunction(getattr(ours, method))
                    and callable(getattr(theirs, method, None))
                ):
                    yield f"{name}.{key}.{method}", getattr(ours, method), getattr(theirs, method)


def main():
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    found = [(name, difference(ours, theirs)) for name, ours, theirs in pairs(tf)]
    wrong = [f"{name} {problem}" for name, problem in found if problem]
    print(*wrong, f"{len(found)} signatures compared, {len(wrong)} differ", sep="\n")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
