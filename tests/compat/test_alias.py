"""`sampan.install()`, each time in a fresh interpreter."""

import multiprocessing
import subprocess
import sys


def python(directory, program):
    (directory / "program.py").write_text(program)
    done = subprocess.run(
        [sys.executable, "program.py"], cwd=directory, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_module_and_class_exists_once(tmp_path):
    program = """
import importlib.util, pickle, sys
import sampan
print(sampan.__version__ == sampan.version.sampan_version)
sampan.install()
sampan.install()
import paddle.nn.functional as F
from paddle.nn import Linear
import paddle, paddle.version
assert paddle is sampan and F is sampan.nn.functional and Linear is sampan.nn.Linear
assert F.__spec__.name == F.__name__ == "sampan.nn.functional"
for name, module in list(sys.modules.items()):
    if name.split(".")[0] == "paddle":
        assert module is sys.modules["sampan" + name[6:]], name
assert pickle.loads(b"cpaddle.nn.layer.common\\nLinear\\n.") is Linear
assert pickle.loads(b"cpaddle\\nTensor\\n.") is sampan.Tensor
assert importlib.util.find_spec("paddle.api_tracer")
assert not importlib.util.find_spec("paddle.absent")
try:
    import paddle.nn.absent
except ModuleNotFoundError as error:
    print(error.name, "Sampan" in str(error))
print(paddle.__version__, paddle.version.full_version, paddle.version.major)
"""
    assert python(tmp_path, program) == "True\npaddle.nn.absent True\n3.3.1 3.3.1 3\n"


def test_children_of_every_start_method_have_the_alias(tmp_path):
    program = """
import multiprocessing

def child():
    import paddle, sampan
    print(paddle is sampan, paddle.__version__, flush=True)

if __name__ == "__main__":
    import sampan
    sampan.install()
    for method in multiprocessing.get_all_start_methods():
        process = multiprocessing.get_context(method).Process(target=child)
        process.start()
        process.join()
"""
    methods = multiprocessing.get_all_start_methods()
    assert python(tmp_path, program) == "True 3.3.1\n" * len(methods)


def test_installing_after_paddle_was_imported_is_an_error(tmp_path):
    (tmp_path / "paddle.py").touch()
    program = """
import paddle, sampan
try:
    sampan.install()
except ImportError as error:
    print(error)
"""
    message = python(tmp_path, program)
    assert "too late" in message and "paddle.py" in message and "sampan run" in message
