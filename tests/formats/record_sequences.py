"""Has Paddle 1.8.5 write and run a model with each op on sequences, into `sequences.zip`."""

import json
import shutil
from pathlib import Path

import numpy as np
from paddle import fluid
from paddle.fluid import layers

FOLDER = Path(__file__).with_name("sequences")
FEEDS = [([3, 1, 4, 1, 5, 2, 6], [0, 3, 4, 7]), ([2, 0], [0, 2])]

words = fluid.data("words", [-1, 1], "int64", lod_level=1)
x = layers.embedding(words, [7, 12])
tags = layers.fc(x, 3)
layers.create_parameter([5, 3], "float32", "moves")
padded, lengths = layers.sequence_pad(tags, layers.fill_constant([1], "float32", 9))
outputs = [
    layers.dynamic_gru(x, 4),
    layers.dynamic_gru(x, 4, is_reverse=True, origin_mode=True, candidate_activation="relu"),
    *layers.dynamic_lstm(x, 12, candidate_activation="relu"),
    *layers.dynamic_lstm(x, 12, use_peepholes=False, is_reverse=True),
    layers.crf_decoding(tags, fluid.ParamAttr("moves")),
    *(layers.sequence_pool(tags, way) for way in "sum average sqrt max first last".split()),
    layers.sequence_softmax(layers.fc(x, 1)),
    layers.sequence_reverse(tags),
    layers.sequence_conv(tags, 2),
    layers.sequence_expand_as(layers.sequence_last_step(tags), x),
    padded,
    layers.sequence_pool(layers.sequence_unpad(padded, lengths), "sum"),
    layers.lod_reset(layers.argmax(tags, 1), x),
]
executor, random = fluid.Executor(fluid.CPUPlace()), np.random.RandomState(0)
for parameter in fluid.default_main_program().all_parameters():
    values = random.uniform(-1, 1, parameter.shape).astype("float32")
    fluid.global_scope().var(parameter.name).get_tensor().set(values, fluid.CPUPlace())
for op in fluid.default_main_program().global_block().ops:
    op.desc.remove_attr("op_callstack")
results = []
for ids, offsets in FEEDS:
    fed = fluid.create_lod_tensor(
        np.int64(ids)[:, None], [np.diff(offsets).tolist()], executor.place
    )
    found = executor.run(feed={"words": fed}, fetch_list=outputs, return_numpy=False)
    results.append(
        [ids, offsets, [[np.array(y).astype(float).round(6).tolist(), y.lod()] for y in found]]
    )
fluid.io.save_inference_model(str(FOLDER), ["words"], outputs, executor)
program = fluid.core.ProgramDesc((FOLDER / "__model__").read_bytes())
for op in map(program.block(0).op, range(program.block(0).op_size())):
    op.remove_attr("op_callstack")
(FOLDER / "__model__").write_bytes(program.serialize_to_string())
(FOLDER / "results.json").write_text(json.dumps(results))
shutil.make_archive(str(FOLDER), "zip", str(FOLDER))
shutil.rmtree(FOLDER)
