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

WORKERS, THREADS, CLIENTS = 2, 2, 4
WARM_UP, REQUESTS, TIMEOUT = 12, 48, 120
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
def server(setting, models, folder):
    """Start the service on a free port of loopback, and give its process and the port."""
    environment = setting.environment(folder) | {"OCR_MODELS": str(models.resolve())}
    environment["OCR_THREADS"] = str(setting.threads)
    environment["OCR_CLONE_PER_THREAD"] = str(int(setting.side == "paddle"))
    python = [setting.python, *(["-m", "sampan", "run"] if setting.side == "sampan" else [])]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        # Only the server keeps the socket, so that requests fail at once if it ends.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port, descriptor = listener.getsockname()[1], listener.fileno()
            options = [f"--workers={WORKERS}", f"--threads={THREADS}", f"--bind=fd://{descriptor}"]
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


def measure(setting, models, folder, pages):
    """Return requests a second, and the megabytes of all the server's processes afterwards."""
    uploads, texts = zip(*pages)
    with server(setting, models, folder) as (process, port), ThreadPoolExecutor(CLIENTS) as clients:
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


def compare(settings, models, folder, console):
    """Print each side's best throughput and memory. Return whether Sampan failed."""
    pages = [page(seed) for seed in range(WARM_UP + REQUESTS)]
    ours = settings["sampan"][0]
    tried = [*dict.fromkeys([ours._replace(threads=1), ours]), *settings["paddle"]]
    found, failed = {"sampan": {}, "paddle": {}}, False
    for setting in tried:
        try:
            with console.status(f"OCR service: {setting.side}, {setting}"):
                found[setting.side][setting] = measure(setting, models, folder, pages)
        except Failure as failure:
            console.print(f"{setting.side} ({setting}) fails to serve: {failure}", markup=False)
            failed |= setting.side == "sampan"
    table = rich.table.Table(
        "", "Sampan", "Paddle", "ratio", title="OCR service", box=rich.box.MARKDOWN
    )
    for index, (title, best) in enumerate([("requests a second", max), ("memory, MB", min)]):
        cells, figures = [], []
        for runs in found.values():
            winner = best(runs, key=lambda setting: runs[setting][index], default=None)
            figures += [runs[winner][index]] if winner else []
            cells.append(f"{figures[-1]:.1f} ({winner})" if winner else "fails")
        gain = (figures[0] / figures[1]) ** (1 if best is max else -1) if figures[1:] else None
        table.add_row(title, *cells, f"{gain:.2f}x" if gain else "")
    console.print(table)
    return failed
