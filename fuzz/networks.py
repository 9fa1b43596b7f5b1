"""Random stacks of the layers that the speed rewrites look for, with near misses among them."""

import functools
import random

import numpy as np

import thawgraph.v1 as tf
from thawgraph.formats import read_model
from thawgraph.passes.pipeline import Pipeline
from thawgraph.runtime.options import Options
from thawgraph.runtime.plan import Plan
from thawgraph.runtime.session import Session
from thawgraph.runtime.state import NodeContext, State


class _Layers:
    """Each public method takes an image and returns one."""

    def __init__(self, seed):
        self._rng, self._numbers = random.Random(seed), np.random.default_rng(seed)

    def _normal(self, *shape):
        return self._numbers.standard_normal(shape, np.float32)

    def _pick(self, *choices):
        return self._rng.choice(choices)

    def _filter(self, x, size, channels=None):
        inputs = int(x.shape[3])
        return (
            self._normal(*size, inputs, channels or self._pick(1, 3, 8, 16)) / np.float32(np.prod(size) * inputs) ** 0.5
        )

    def _padding(self, x, span=3):
        return self._pick("SAME", "VALID") if min(x.shape.as_list()[1:3]) >= span else "SAME"

    def convolution(self, x):
        size, strides = self._pick((1, 1), (1, 1), (3, 3), (2, 3)), self._pick((1, 1), (1, 1), (2, 2), (1, 2))
        return tf.nn.conv2d(x, self._filter(x, size), [1, *strides, 1], self._padding(x))

    def depthwise(self, x):
        return tf.nn.depthwise_conv2d(x, self._filter(x, (3, 3), self._pick(1, 2)), [1, 1, 1, 1], self._padding(x))

    def dilated(self, x):
        return tf.nn.atrous_conv2d(x, self._filter(x, (3, 3)), 2, self._padding(x, 5))

    def upsampling(self, x):
        batch, height, width, channels = x.shape.as_list()
        weights = self._normal(*self._pick((2, 2), (3, 3)), 4, channels) / channels**0.5
        return x if height > 8 else tf.nn.conv2d_transpose(x, weights, [batch, 2 * height, 2 * width, 4], [1, 2, 2, 1])

    def constant(self, x):
        shape = self._pick((), (x.shape[3],), (x.shape[3],), (x.shape[2], 1), (x.shape[0], 1, 1, x.shape[3]))
        c = self._pick(self._normal(*shape), self._normal(*shape), np.ones(shape, "f"), np.zeros(shape, "f"))
        return self._pick(
            lambda: x + c, lambda: x * c, lambda: x - c, lambda: tf.subtract(c, x), lambda: x / (abs(c) + 1)
        )()

    def batch_norm(self, x):
        scale, offset, mean, spread = self._normal(4, int(x.shape[3]))
        return tf.nn.fused_batch_norm(x, scale, offset, mean, abs(spread) + 1, is_training=False)[0]

    def layer_norm(self, x):
        mean, variance = tf.nn.moments(x, [self._pick(3, 3, 1)], keep_dims=True)
        return (x - mean) * tf.rsqrt(variance + 0.1)

    def activation(self, x):
        slope, top = self._pick(0.1, -0.5, 2.0), self._pick(6.0, 1.0)
        return self._pick(
            lambda: tf.nn.relu(x),
            lambda: tf.sigmoid(x),
            lambda: tf.maximum(x, slope * x),
            lambda: tf.minimum(tf.nn.relu(x), top),
            lambda: x * self._pick(0.5, 0.4) * (1 + tf.erf(x / 2**0.5)),
        )()

    def pad(self, x):
        spatial = [[self._pick(0, 1, 2), self._pick(0, 1)] for _ in range(2)]
        padded = tf.pad(x, [[0, 0], *spatial, [0, self._pick(0, 0, 0, 1)]], constant_values=self._pick(0, 0, 0, 1))
        return self._pick(self.convolution, self.pool)(padded)

    def pool(self, x):
        size, stride = self._pick(1, 2, 3), self._pick(1, 2)
        return self._pick(tf.nn.max_pool, tf.nn.avg_pool)(
            x, [1, size, size, 1], [1, stride, stride, 1], self._padding(x)
        )

    def transpose(self, x):
        perm = self._pick([0, 2, 1, 3], [0, 3, 1, 2])
        return tf.transpose(self.constant(tf.transpose(x, perm)), np.argsort(perm))

    def residual(self, x):
        inner = tf.nn.conv2d(
            tf.nn.relu(x), self._filter(x, self._pick((1, 1), (3, 3)), int(x.shape[3])), [1] * 4, "SAME"
        )
        return self._pick(lambda: x + inner, lambda: self.convolution(tf.concat([x, inner], self._pick(3, 3, 1))))()

    def gate(self, x):
        pooled = tf.reshape(tf.reduce_mean(x, [1, 2]), [-1, 1, 1, x.shape[3]])
        return x * tf.sigmoid(tf.nn.conv2d(pooled, self._filter(x, (1, 1), int(x.shape[3])), [1] * 4, "SAME"))


_KINDS = [name for name in vars(_Layers) if not name.startswith("_")] + ["convolution"] * 4 + ["constant"] * 2


def random_network(rng, number):
    """Return a GraphDef, the names to fetch, and an image to feed to "x"."""
    layers = _Layers(number)
    image = layers._normal(rng.choice([1, 2]), rng.randint(5, 12), rng.randint(5, 12), rng.choice([3, 8, 16, 32]))
    with tf.Graph().as_default() as graph:
        tensors = [tf.placeholder(tf.float32, image.shape, "x")]
        for _ in range(rng.randint(2, 8)):
            tensors.append(getattr(layers, rng.choice(_KINDS))(tensors[-1]))
    fetches = tuple(y.name for y in [tensors[-1], *rng.sample(tensors, rng.choice([0, 0, 1]))])
    return graph.as_graph_def(), fetches, image


def check_network(number):
    graph, fetches, image = random_network(rng := random.Random(-number), number)
    source, pipeline = read_model(graph).graph, Pipeline(functools.partial(NodeContext, State()))
    request = Session(source, Options(known=rng.choice(["shapes", "shapes", "ranks"]))).request(fetches, ("x",))

    def results(copy, compiled=False):
        return Plan(copy, State(), Options(engine="onnxruntime", threads=1, verify=True), compiled).run(image)

    plain = request.specialize(image)[0]
    wanted, fast = results(plain), pipeline.accelerate(plain)
    stages = {"rewritten": results(fast), "compiled": results(fast, True), "tiled": results(pipeline.tile(fast), True)}
    for stage, outputs in stages.items():
        for got, want in zip(outputs, wanted, strict=True):
            assert got.shape == want.shape, stage
            np.testing.assert_allclose(got, want, 0, 2e-4 * abs(want).max(initial=1), err_msg=stage)
