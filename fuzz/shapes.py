"""Change a feed of a recorded graph, and keep its shape from the planner, as if the graph had computed it.

Then only the guards in compiled code can refuse what the kernels refuse.
"""

from fuzz import graphs

warm_up = graphs.warm_up


def _known(number):
    return "nothing" if number % 3 == 0 else "ranks"


def describe(number):
    recording, _, _, change = graphs.case_of(number, share_of_feeds=1)
    return f"{recording.name}: {change}, knowing {_known(number)}"


def check(number):
    recording, graph, feeds, _ = graphs.case_of(number, share_of_feeds=1)
    graphs.compare_engines(recording, graph.SerializeToString(), feeds, _known(number))
