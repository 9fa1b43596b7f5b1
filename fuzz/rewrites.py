"""Damage a random network, or feed it sizes that it was not made for. The speed rewrites must not hide the fault.

They look through several nodes at once, and so could drop the very node that would have raised the error.
"""

import random

import numpy as np

import thawgraph
from fuzz import graphs, mutations
from fuzz.networks import random_network
from thawgraph.errors import ThawgraphError

_MUTATIONS = [mutations.change_constant] * 4 + [mutations.nudge_attr] * 3 + [mutations.rewire, mutations.swap_inputs]


def case_of(number):
    """Return a graph, its fetches, the images to feed one after another, and what was changed."""
    rng = random.Random(number)
    graph, fetches, image = random_network(rng, number)
    if number % 3:
        node, mutation = rng.choice([node for node in graph.node if node.input] or graph.node), rng.choice(_MUTATIONS)
        with np.errstate(all="ignore"):
            mutation(rng, graph, graph.node, node)
        return graph, fetches, [image], f"{mutation.__name__} at {node.name} ({node.op})"
    for size in graph.node[0].attr["shape"].shape.dim:
        size.size = -1
    shapes = [[rng.choice([size] * 6 + [0, 1, 2, size + 1]) for size in image.shape] for _ in range(3)]
    return graph, fetches, [image, *(np.resize(image, shape) for shape in shapes)], f"fed {shapes}"


def describe(number):
    return case_of(number)[-1]


def _outcomes(graph, fetches, images, engine):
    """One model takes all the images, so that the later ones meet a plan with open sizes."""
    model = None
    for image in images:
        try:
            model = model or thawgraph.load(graph, engine=engine, threads=1, limits=graphs.LIMITS)
            yield model.run(fetches, {"x": image})
        except ThawgraphError as error:
            yield error


def check(number):
    graph, fetches, images, change = case_of(number)
    data = graph.SerializeToString()
    both = (_outcomes(data, fetches, images, engine) for engine in ("onnxruntime", "reference"))
    for got, wanted in zip(*both, strict=True):
        if not graphs.is_exhaustion(wanted):
            graphs.check_agreement(data, got, wanted, "a network", compare_values=not change.startswith("change_const"))


def warm_up():
    check(0)
