"""A bounded load test of examples/ocr_service on loopback. docs/serving.md describes the method."""

import contextlib
import http.client
import io
import json
import random
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import rich.box
import rich.table
from contenders import ROOT, Failure
from PIL import Image, ImageDraw, ImageFont
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

# A worker's threads, each of which has a client.
THREADS = 2
WARM_UP, REQUESTS, TIMEOUT = 8, 32, 120
WORDS = ("harbour", "river", "lantern", "market", "ticket", "invoice", "number", "morning")


def page(seed):
    """Return the upload of a page of a size of its own, and the text on it."""
    rng = random.Random(seed)
    image = Image.new("RGB", (rng.randrange(480, 960), rng.randrange(320, 640)), "white")
    lines = [" ".join(rng.sample(WORDS, 3)) for _ in range(4)]
    for row, line in enumerate(lines):
        font = ImageFont.load_default(rng.randrange(24, 34))
        ImageDraw.Draw(image).text((30, 30 + 70 * row), line, "black", font)
    image.save(file := io.BytesIO(), "PNG")
    upload = FileStorage(io.BytesIO(file.getvalue()), "page.png")
    return encode_multipart({"image": upload}), "\n".join(lines)


@contextlib.contextmanager
def server(setting, workers, models, place):
    """Start the service on a free port of loopback, and give its process and the port."""
    environment = setting.environment(place) | {"OCR_MODELS": str(models.resolve())}
    environment["OCR_THREADS"] = str(setting.threads)
    environment["OCR_CLONE_PER_THREAD"] = str(int(setting.side == "paddle"))
    python = [setting.python, *(["-m", "sampan", "run"] if setting.side == "sampan" else [])]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        # Only the server keeps the socket, so that requests fail at once if it ends.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port, descriptor = listener.getsockname()[1], listener.fileno()
            options = [f"--workers={workers}", f"--threads={THREADS}", f"--bind=fd://{descriptor}"]
            options += ["--preload", "--no-control-socket", "--graceful-timeout=5"]
            options += ["--pythonpath", ROOT / "examples/ocr_service", "app:create()"]
            process = subprocess.Popen(
                [*python, "-m", "gunicorn", *options],
                env=environment,
                pass_fds=[descriptor],
                stdout=log,
                stderr=log,
            )
        try:
            yield process, port
        except (OSError, http.client.HTTPException) as error:
            log.seek(0)
            raise Failure(f"{error!r}\n{log.read()[-2000:]}") from None
        finally:
            process.terminate()
            process.wait()


def text_of(port, upload):
    boundary, body = upload
    headers = {"Content-Type": f'multipart/form-data; boundary="{boundary}"'}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)) as connection:
        connection.request("POST", "/ocr", body, headers)
        response = connection.getresponse()
        if response.status != 200:
            raise http.client.HTTPException(f"status {response.status}")
        return json.load(response)["text"]


def measure(setting, workers, models, place, pages):
    """Return requests a second, and the megabytes of all the server's processes afterwards."""
    uploads, texts = zip(*pages)
    with (
        server(setting, workers, models, place) as (process, port),
        ThreadPoolExecutor(workers * THREADS) as clients,
    ):
        list(clients.map(lambda upload: text_of(port, upload), uploads[:WARM_UP]))
        start = time.perf_counter()
        answers = list(clients.map(lambda upload: text_of(port, upload), uploads[WARM_UP:]))
        rate = len(answers) / (time.perf_counter() - start)
        family = [master := psutil.Process(process.pid), *master.children()]
        usages = [member.memory_full_info() for member in family]
    # The models drop a space now and then, and misread the odd letter.
    right = sum(a.replace(" ", "") == b.replace(" ", "") for a, b in zip(answers, texts[WARM_UP:]))
    if right < 0.9 * len(answers):
        raise Failure(f"only {right} of {len(answers)} pages were read correctly")
    # Only Linux divides shared pages among their users.
    return rate, sum(getattr(usage, "pss", usage.rss) for usage in usages) / 2**20


def _best(runs, index, best):
    """Return one figure of the runs at its best, and its cell."""
    if not runs:
        return None, ""
    winner = best(runs, key=lambda setting: runs[setting][index])
    return runs[winner][index], f"{runs[winner][index]:.2f} ({winner})"


def compare(settings, models, place, console):
    """Print each side's best throughput and memory. Return whether Sampan failed."""
    pages, failed = [page(seed) for seed in range(WARM_UP + REQUESTS)], False
    ours = settings["sampan"][0]._replace(cached=True)
    native = [*dict.fromkeys([ours._replace(threads=1), ours])]
    borrowed = [setting._replace(backend="onnxruntime") for setting in native]
    titles = ("Sampan", "Sampan on ONNX Runtime", "Paddle", "over ONNX Runtime", "over Paddle")
    table = rich.table.Table("", *titles, title="OCR service", box=rich.box.MARKDOWN)
    for workers, paddle in ((ours.threads, settings["paddle"][-1:]), (2 * ours.threads, [])):
        found = [{}, {}, {}]
        for runs, tried in zip(found, (native, borrowed, paddle)):
            for setting in tried:
                try:
                    with console.status(f"OCR service: {setting.side}, {setting}"):
                        runs[setting] = measure(setting, workers, models, place, pages)
                except Failure as failure:
                    console.print(f"{setting!r} fails to serve: {failure}", markup=False)
                    failed |= setting.side == "sampan"
        for index, (title, best) in enumerate([("requests a second", max), ("memory, MB", min)]):
            (own, *others), cells = zip(*(_best(runs, index, best) for runs in found))
            power = 1 if best is max else -1
            gains = [f"{(own / other) ** power:.2f}x" if own and other else "" for other in others]
            table.add_row(f"{workers} workers: {title}", *cells, *gains)
    console.print(table)
    return failed
