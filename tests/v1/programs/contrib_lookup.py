"""Vocabularies from files and from vectors."""

from pathlib import Path


def main(tf):
    lookup = tf.contrib.lookup
    Path("words").write_text("a\nb\nc\n")
    Path("columns").write_text("7,a\n9,b\n")
    words, ids = tf.constant([["c", "x"], ["a", "yz"]]), tf.constant([2, 9, 0], tf.int64)
    columns = {"key_column_index": 1, "value_column_index": 0, "delimiter": ","}
    to_ids = [
        lookup.index_table_from_file("words"),
        lookup.index_table_from_file("words", vocab_size=2, default_value=0),
        lookup.index_table_from_file("words", 5),
        lookup.index_table_from_file("words", 4, default_value=0),
        lookup.index_table_from_file("columns", **columns),
        lookup.index_table_from_tensor(["yz", "c"]),
        lookup.index_table_from_tensor(tf.constant(["yz", "c"]), 3),
    ]
    by_id = [
        lookup.index_to_string_table_from_file("words"),
        lookup.index_to_string_table_from_tensor(["p", "q", "r"], "?"),
        lookup.index_table_from_tensor([9, 2], dtype=tf.int64),
        lookup.index_table_from_tensor([9, 2], 3, dtype=tf.int64),
    ]
    lines = tf.data.Dataset.from_tensors("b a q").map(lambda line: to_ids[0].lookup(tf.string_split([line]).values))
    iterator = lines.make_initializable_iterator()
    with tf.Session() as sess:
        sess.run([tf.initializers.tables_initializer(), iterator.initializer])
        yield "to ids", sess.run([(table.lookup(words), table.size()) for table in to_ids])
        yield "by id", sess.run([table.lookup(ids) for table in by_id])
        yield "in a dataset", sess.run(iterator.get_next())
