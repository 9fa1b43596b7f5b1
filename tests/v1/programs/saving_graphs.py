"""MetaGraphs, SavedModels and edits of a GraphDef."""

import os

import numpy as np
from google.protobuf import text_format

X = np.array([[1, 2], [3, 4]], np.float32)


def raised(function, *arguments, **named):
    try:
        function(*arguments, **named)
    except Exception as error:
        return type(error).__name__
    return None


def meta_graphs(tf):
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    with tf.name_scope("inner"), tf.device("/cpu:0"):
        w, b = tf.Variable(X, name="w"), tf.Variable([1.0, -1.0], name="b", use_resource=True, trainable=False)
        y = tf.identity(x @ w + b, name="y")
    items = {"tensors": y, "texts": "note", "counts": 3, "rates": 0.5, "mine": w}
    for key, item in items.items():
        tf.add_to_collection(key, item)
    tf.add_to_collection(tf.GraphKeys.SAVERS, saver := tf.train.Saver())
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        saver.save(sess, "./m")
    whole = saver.export_meta_graph("all.meta", as_text=True, clear_devices=True)
    yield "kinds", {key: value.WhichOneof("kind") for key, value in whole.collection_def.items()}
    yield "chosen", list(tf.train.export_meta_graph(collection_list=["texts"]).collection_def)
    part = tf.train.export_meta_graph(export_scope="inner", collection_list=["variables", "tensors"])
    part = part[0] if isinstance(part, tuple) else part
    yield "part", [[node.name, list(node.input)] for node in part.graph_def.node if node.op == "MatMul"]
    for source, scope in (("m.meta", None), ("all.meta", "old"), (whole, "a/b")):
        with tf.Graph().as_default() as graph, tf.Session() as sess:
            tf.train.import_meta_graph(source, import_scope=scope, input_map={"x:0": tf.constant(X)}).restore(sess, "m")
            (y,) = tf.get_collection("tensors")
            yield "imported", [y.name, y.device, sess.run(y), [v.name for v in tf.global_variables()]]
            yield "shared", tf.trainable_variables() == tf.global_variables()[:1]
            yield "plain collections", [graph.get_collection(key) for key in ("texts", "counts", "rates")]
            yield "saver", tf.get_collection("savers")[0].saver_def.restore_op_name
    with tf.Graph().as_default(), tf.Session() as sess:
        yield "unbound", raised(tf.train.import_meta_graph, part)
        yield "absent", raised(tf.train.import_meta_graph, "absent.meta")
        tf.train.import_meta_graph(part, import_scope="new", input_map={"$unbound_inputs_x": tf.constant(X * 2)})
        sess.run(tf.global_variables_initializer())
        yield "bound", sess.run("new/y:0")
    with tf.Graph().as_default():
        tf.constant(1)
        yield "no variables", tf.train.import_meta_graph(tf.train.export_meta_graph(), import_scope="again")


def saved_models(tf):
    saving = tf.saved_model
    with open("note.txt", "w") as file:
        file.write("kept")
    x, text = tf.placeholder(tf.float32, [None, 2], name="x"), tf.placeholder(tf.string, [None], name="text")
    y = tf.identity(x @ tf.Variable(X, name="w"), name="y")
    asset = tf.constant("note.txt", name="asset")
    note = tf.Variable("", name="note", collections=[], trainable=False)
    sparse = tf.sparse_placeholder(tf.float32, name="sparse")
    signatures = {
        saving.DEFAULT_SERVING_SIGNATURE_DEF_KEY: saving.predict_signature_def({"x": x, "s": sparse}, {"y": y}),
        "classify": saving.signature_def_utils.classification_signature_def(text, None, y),
        "regress": saving.regression_signature_def(text, y),
        "other": saving.build_signature_def({"x": saving.utils.build_tensor_info(x)}, method_name="mine"),
    }
    as_text = text_format.MessageToString  # `str` lists a map's entries in an order that depends on protobuf's version
    yield "signatures", {key: [as_text(value), saving.is_valid_signature(value)] for key, value in signatures.items()}
    yield (
        "bad signatures",
        [raised(saving.regression_signature_def, x, y), raised(saving.predict_signature_def, {}, {})],
    )
    builder = saving.builder.SavedModelBuilder("export")
    yield "variables first", raised(builder.add_meta_graph, ["eval"])
    with tf.Session() as sess:
        sess.run(saving.main_op.main_op())
        main_op = tf.group(note.assign(tf.raw_ops.ReadFile(filename=asset)))
        builder.add_meta_graph_and_variables(sess, [saving.SERVING], signatures, [asset], main_op=main_op)
        yield "variables once", raised(builder.add_meta_graph_and_variables, sess, ["again"])
        yield "with restore", saving.main_op_with_restore(tf.no_op()).type
    with tf.Graph().as_default():
        tf.Variable(X * 0, name="w")
        builder.add_meta_graph([saving.tag_constants.TRAINING, saving.GPU])
    yield "before save", saving.contains_saved_model("export")
    yield "path", [builder.save(as_text=True), saving.loader.maybe_saved_model_directory("export")]
    yield "files", sorted(os.path.join(folder, name) for folder, _, names in os.walk("export") for name in names)
    yield "folder in use", raised(saving.Builder, "export")
    os.remove("note.txt")
    with tf.Graph().as_default(), tf.Session() as sess:
        inputs = saving.load(sess, ["serve"], "export").signature_def["serving_default"].inputs
        yield "served", sess.run(["y:0", "note:0"], {saving.get_tensor_from_tensor_info(inputs["x"]): X})
        yield "sparse", saving.get_tensor_from_tensor_info(inputs["s"]).values.name
        saving.loader.load(sess, ["gpu", "train"], "export", import_scope="second")
        yield "other tags", sess.run("second/w:0")
        yield "absent", [raised(saving.load, sess, ["gpu"], "export"), raised(saving.load, sess, ["serve"], "absent")]
    modules = (saving, saving.constants, saving.signature_constants, saving.tag_constants)
    yield "names", [{name: getattr(module, name) for name in dir(module) if name.isupper()} for module in modules]


def graph_util(tf):
    x = tf.placeholder(tf.float32, [2, 2], name="x")
    w, b = tf.Variable(X / 4, name="w", use_resource=True), tf.Variable([1.0, 2.0], name="b")
    checked = tf.raw_ops.CheckNumerics(tensor=x, message="x", name="checked")
    with tf.control_dependencies([checked]):
        start = x + 1
    _, looped = tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, h @ w), (0, start))
    tf.identity(tf.identity(looped, name="middle") + b, name="y")
    with tf.Session() as sess:
        yield "no values", raised(tf.graph_util.convert_variables_to_constants, sess, sess.graph_def, ["b"]) is not None
        sess.run(tf.global_variables_initializer())
        frozen = tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["y"])
        partly = tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["y"], None, ["b"])
    yield (
        "left",
        [[node.name for node in graph.node if "Var" in node.op and "/" not in node.name] for graph in (frozen, partly)],
    )
    lean = tf.graph_util.remove_training_nodes(frozen, protected_nodes=["y"])
    yield "removed", [name in [node.name for node in lean.node] for name in ("checked", "middle", "b/read", "y")]
    yield "bad names", [raised(tf.graph_util.extract_sub_graph, frozen, names) for names in ("y", ["y:0"])]
    yield "shape", tf.graph_util.tensor_shape_from_node_def_name(x.graph, "x").as_list()
    for graph_def in (frozen, lean):
        with tf.Graph().as_default(), tf.Session() as sess:
            yield "frozen", sess.run(tf.graph_util.import_graph_def(graph_def, {"x": tf.constant(X)}, ["y:0"]))
    yield "written", [tf.io.write_graph(x.graph, "a/b", "g.pb", as_text=False), os.listdir("a/b")]


def main(tf):
    for part in (meta_graphs, saved_models, graph_util):
        with tf.Graph().as_default():
            yield from ((f"{part.__name__}: {label}", value) for label, value in part(tf))
