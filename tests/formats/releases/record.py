"""Has real Paddle write and run the cases, and keeps what it wrote and computed in recorded.zip.

    python record.py PYTHON...      # interpreters with Paddle 1.8.5, 2.6.2, 3.0.0 and 3.3.1

Name them oldest first. A case is left out for a release that lacks its op or attributes, or cannot
run it. Where releases agree, the first one's model is kept, and the last before a change. The
archive also holds each release's registry of the inputs and attributes of its ops, with defaults.
Cases that the archive has are kept; delete it to record them all.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import cases
import numpy as np

BOOKKEEPING = ("op_role", "op_role_var", "op_namescope", "op_callstack", "op_device")
ARCHIVE = Path(__file__).with_name("recorded.zip")
KEPT = json.loads(zipfile.ZipFile(ARCHIVE).read("models.json")) if ARCHIVE.exists() else {}


class Release:
    def __init__(self):
        os.environ["FLAGS_enable_pir_api"] = "0"
        import paddle

        self.paddle, self.major = paddle, int(paddle.__version__[0])
        self.base = paddle.base if self.major > 1 else paddle.fluid
        self.static = paddle.static if self.major > 1 else paddle.fluid
        self.protos = {proto.type: proto for proto in self.base.framework.get_all_op_protos()}
        if self.major > 1:
            paddle.enable_static()

    def registry(self):
        found = {}
        for type, proto in self.protos.items():
            defaults = self.base.core.get_op_attrs_default_value(type.encode())
            names = [a.name for a in proto.attrs if a.name not in (*BOOKKEEPING, "with_quant_attr")]
            attributes = {name: defaults.get(name) for name in names}
            found[type] = {"inputs": [slot.name for slot in proto.inputs], "attributes": attributes}
        return found

    def append(self, case, feed, complete):
        """Add the one op of a case. Unless `complete`, it has only the attributes of the case."""
        block, proto = self.static.default_main_program().global_block(), self.protos[case.op]
        slots = {slot.name for slot in proto.inputs}
        unknown = set(case.given) - slots - {attribute.name for attribute in proto.attrs}
        if unknown:
            raise LookupError(unknown)
        given = {name: cases.with_arrays(value, feed) for name, value in case.given.items()}
        inputs = {name: given.pop(name) for name in slots & set(given)}
        wanted = case.results.split() or [proto.outputs[0].name]
        # Paddle corrects this type for most ops.
        dtype = next((x.dtype for x in cases.arrays_in(case)), "float32")
        outputs = {
            slot.name: [block.create_var(dtype=dtype) for _ in range(wanted.count(slot.name) or 1)]
            for slot in proto.outputs
            if slot.name in wanted or not slot.dispensable or case.op != "unique"
        }
        outputs.update({f"{name}Out": inputs[name] for name in slots if f"{name}Out" in outputs})
        if complete:
            defaults = self.base.core.get_op_attrs_default_value(case.op.encode())
            given = {**defaults, **given}
        op = block.append_op(type=case.op, inputs=inputs, outputs=outputs, attrs=dict(given))
        for name in set(op.desc.attr_names()) - set(given):
            op.desc.remove_attr(name)
        return [x for name in dict.fromkeys(wanted) for x in outputs[name]]

    def build(self, case, complete=False):
        program, fed = self.static.Program(), {}

        def feed(array):
            name, shape = f"x{len(fed)}", [-1] * array.ndim if case.open else list(array.shape)
            fed[name] = array, self.static.data(name, shape, str(array.dtype))
            return fed[name][1]

        with self.static.program_guard(program, self.static.Program()):
            if callable(case.op):
                given = [cases.with_arrays(value, feed) for value in case.given.values()]
                outputs = case.op(self.paddle, *given)
            else:
                outputs = self.append(case, feed, complete)
        return program, fed, list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]

    def run(self, program, fed, outputs):
        feed = {name: array for name, (array, _) in fed.items()}
        executor = self.static.Executor(self.base.CPUPlace())
        found = map(np.array, executor.run(program, feed, outputs, return_numpy=False))
        return [[str(y.dtype), y.shape, y.ravel().tolist()] for y in found]

    def model(self, program, fed, outputs):
        self.static.io.prepend_feed_ops(program, list(fed))
        self.static.io.append_fetch_ops(program, [y.name for y in outputs])
        for op in program.global_block().ops:
            op.desc.remove_attr("op_callstack")
        program.desc._set_version()
        if self.major > 1:
            self.base.core.save_op_version_info(program.desc)
        return program.desc

    def record(self, case, send):
        program, fed, outputs = self.build(case)
        results = self.run(program.clone(), fed, [y.name for y in outputs])
        send("legacy", self.model(program, fed, outputs).serialize_to_string(), results)
        if self.major < 3:
            return
        legacy = self.model(*self.build(case, complete=True))
        with tempfile.TemporaryDirectory() as folder, self.paddle.pir_utils.IrGuard():
            if callable(case.op):
                program, fed, outputs = self.build(case)
                results = self.run(program, fed, outputs)
                inputs = [x for _, x in fed.values()]
            else:
                program = self.paddle.pir.translate_to_pir(legacy)
                ops = program.global_block().ops
                inputs = {op.attrs()["name"]: op.result(0) for op in ops if "feed" in op.name()}
                inputs = [inputs[name] for name in fed]
                outputs = [op.operand_source(0) for op in ops if "fetch" in op.name()]
            self.static.save_inference_model(f"{folder}/m", inputs, outputs, None, program=program)
            send("pir", Path(folder, "m.json").read_bytes(), results)


def record_release(target):
    release, models = Release(), {"legacy": {}, "pir": {}}

    def child(name, sender):
        try:
            release.record(cases.CASES[name], lambda *found: sender.send(found))
        except Exception as error:
            print(f"{release.paddle.__version__} {name}: {str(error)[-300:]!r}", flush=True)

    for name, case in cases.CASES.items():
        if KEPT.get(name) or not (callable(case.op) or case.op in release.protos):
            continue
        # Paddle crashes on some cases, so each has a process of its own.
        receiver, sender = multiprocessing.Pipe(False)
        process = multiprocessing.get_context("fork").Process(target=child, args=(name, sender))
        process.start()
        sender.close()
        try:
            while True:
                format, program, results = receiver.recv()
                models[format][name] = program.decode("latin-1"), results
        except EOFError:
            process.join()
    found = {"version": release.paddle.__version__, "registry": release.registry(), **models}
    Path(target).write_text(json.dumps(found, default=lambda scalar: scalar.value()))


def merge(releases):
    models = {name: list(KEPT.get(name, ())) for name in cases.CASES}
    for name in cases.CASES:
        faulty = cases.FAULTY.get(name, "").split()
        for format in ("legacy", "pir"):
            found = [
                [release["version"], format, *release[format][name]]
                for release in releases
                if name in release[format] and not {release["version"][:3], format} & set(faulty)
            ]
            kept = {0}
            for position in range(1, len(found)):
                if not agree(found[position - 1][-1], found[position][-1]):
                    kept |= {position - 1, position}
            models[name].extend(x for i, x in enumerate(found) if i in kept)
    registries = {release["version"]: release["registry"] for release in releases}
    with zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("models.json", json.dumps(models))
        archive.writestr("registries.json", json.dumps(registries))


def agree(results, others):
    return all(
        a[:2] == b[:2] and np.allclose(a[2], b[2], 1e-5, 1e-6, equal_nan=True)
        for a, b in zip(results, others)
    )


def main(interpreters):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(position)) for position in range(len(interpreters))]
        for python, file in zip(interpreters, files):
            subprocess.run([python, __file__, "--into", str(file)], check=True)
        merge([json.loads(file.read_text()) for file in files])


if __name__ == "__main__":
    if sys.argv[1] == "--into":
        record_release(sys.argv[2])
    else:
        main(sys.argv[1:])
