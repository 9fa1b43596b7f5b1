"""Datasets of CSV files, and WAV files."""

import gzip
from pathlib import Path


def main(tf):
    text = 'id,word,share\r\n1,"a,""b""",0.5\r\n2,,?\r\n'
    Path("one.csv").write_bytes(text.encode())
    Path("two.csv").write_bytes(b"id,word,share\n,c,2\n4,d,3")
    Path("one.gz").write_bytes(gzip.compress(text.encode()))
    csv, defaults = tf.data.experimental.CsvDataset, [tf.int32, "none", tf.constant([-1.0], tf.float64)]
    datasets = {
        "two files": csv(["one.csv", "two.csv"], defaults, header=True, na_value="?"),
        "selected": csv("one.gz", [[0], [""]], "GZIP", header=True, select_cols=[0, 1]).batch(2),
        "too few columns": csv("two.csv", [""] * 4),
    }
    with tf.Session() as sess:
        for label, dataset in datasets.items():
            element, rows = dataset.make_one_shot_iterator().get_next(), []
            for _ in range(5):
                try:
                    rows.append(sess.run(element))
                except tf.errors.OpError as error:
                    rows.append(type(error).__name__)
            yield label, [repr(dataset.element_spec), rows]
        file = tf.audio.encode_wav([[0.5], [-0.25]], 8000)
        sound = tf.audio.decode_wav(file, desired_samples=3)
        yield "wav", sess.run([file, sound.audio, sound.sample_rate])
    yield "no gpu", [tf.test.is_gpu_available(), tf.test.gpu_device_name()]
