"""Many clients at once, on one server and on two behind HAProxy. Everything stays on loopback."""

import concurrent.futures
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from support.chats import says
from support.runner import EXECUTABLE, ROOT
from support.server import CHAT, Endpoint, ask, read_reply, wait_for

CLIENTS = 64
SMALL = {"quant": "F32", "layers": 1, "context": 512}
COMPLETIONS = 'completions_total{reason="%s"}'


def question(number):
    """One of a hundred. The bias gives each a text of its own, and the logprobs show what its sequence held."""
    number %= 100
    return ask(f"{number}?", temperature=0, logit_bias={number: 100}, max_tokens=4 + number % 4, logprobs=True)


def answer_in(reply, streamed=False):
    """Each token, followed by its logprob."""
    documents = reply.events if streamed else [reply.json]
    assert len({document["id"] for document in documents}) == 1
    entries = [entry for each in documents for entry in each["choices"][0]["logprobs"]["content"]]
    return [entry[key] for entry in entries for key in ("token", "logprob")]


def answers_alone(server):
    return [pytest.approx(answer_in(server(CHAT, question(number))), abs=5e-3) for number in range(100)]


def resident_kib(server):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


def test_a_crowd_with_dropouts_loses_and_mixes_nothing(serve, tiny):
    """A sanitizer is slow and holds on to freed memory, so its run is shorter and its memory is not judged."""
    sanitized = re.search(rb"__[at]san_init", EXECUTABLE.read_bytes())
    total = 400 if sanitized else 5000
    server = serve(tiny(**SMALL), "--parallel", 8, "--context-length", 512)
    idle_descriptors = server.descriptors()
    expected = answers_alone(server)

    def client(numbers):
        connection = server.connect()
        for number in numbers:
            drops, streams = number % 10 == 0, number % 3 == 0
            more = {"max_tokens": 400, "stream": True} if drops else {"stream": streams}
            connection.request("POST", CHAT, json.dumps(question(number) | more))
            response = connection.getresponse()
            assert response.status == 200
            if drops:
                assert response.readline().startswith(b"data: ")
                connection.close()
            else:
                assert answer_in(read_reply(response), streams) == expected[number % 100]
        connection.close()

    memory = []
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        for numbers in (range(total // 5), range(total // 5, total)):
            list(pool.map(client, (numbers[first::CLIENTS] for first in range(CLIENTS))))
            server.await_load(0)
            memory.append(resident_kib(server))

    cancelled, complete = (server.metric(COMPLETIONS % reason) for reason in ("cancelled", "length"))
    print(f"{cancelled:.0f} cancelled; KiB resident after a fifth and after all: {memory}")
    assert cancelled + complete == 100 + total
    assert total // 20 < cancelled <= total // 10
    wait_for(lambda: server.descriptors() == idle_descriptors)
    assert sanitized or memory[1] - memory[0] < 2048


@pytest.fixture
def balance(tmp_path):
    """Runs HAProxy before two servers, with the manual's configuration but for the addresses."""
    haproxy = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
    if not haproxy:
        pytest.skip("haproxy is not installed")
    processes = []

    def start(one, two):
        config = re.search(r"```haproxy\n(.*?)```", (ROOT / "docs/serve.md").read_text(), re.DOTALL)[1]
        ports = iter([one.port, two.port])
        config, count = re.subn(r"(?m)^( +server \w+) \S+", lambda line: f"{line[1]} 127.0.0.1:{next(ports)}", config)
        assert (count, config.count("bind :8000")) == (2, 1)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            (tmp_path / "haproxy.cfg").write_text(config.replace("bind :8000", f"bind fd@{listener.fileno()}"))
            command = [haproxy, "-db", "-n", "200", "-f", tmp_path / "haproxy.cfg"]
            processes.append(subprocess.Popen(command, pass_fds=[listener.fileno()]))
            return Endpoint(listener.getsockname()[1])

    yield start
    for process in processes:
        process.kill()
        process.wait()


def replicas(serve, tiny, *flags):
    return [serve(tiny(**SMALL), "--model-name", name, *flags) for name in ("one", "two")]


def test_haproxy_keeps_a_conversation_on_one_replica(serve, tiny, balance):
    front = balance(*replicas(serve, tiny))
    for by_header in (False, True):
        homes = set()
        for number in range(24):
            headers = {"X-Conversation-Id": str(number)} if by_header else {}
            messages = [says("user", "Hi")] if by_header else [says("system", "Be brief."), says("user", f"{number}?")]
            names = set()
            for turn in range(3):
                names.add(front(CHAT, {"messages": messages, "max_tokens": 1}, headers=headers).json["model"])
                messages += [says("assistant", f"Answer {turn}"), says("user", "More")]
            assert len(names) == 1
            homes |= names
        assert homes == {"one", "two"}


@pytest.mark.parametrize("delay", [2, 0], ids=["as documented", "on retries alone"])
def test_sigterm_behind_haproxy_fails_no_request(serve, tiny, balance, delay):
    one, two = replicas(serve, tiny, "--drain-delay", delay)
    front = balance(one, two)
    expected = answers_alone(two)
    numbers, over = itertools.count(), threading.Event()

    def client(streams):
        while not over.is_set():
            number = next(numbers)
            assert answer_in(front(CHAT, question(number) | {"stream": streams}), streams) == expected[number % 100]

    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        clients = pool.map(client, [False, True] * 6)
        try:
            wait_for(lambda: one.metric(COMPLETIONS % "length") > 30)
            one.stop()
            served = two.metric(COMPLETIONS % "length")
            wait_for(lambda: two.metric(COMPLETIONS % "length") > served + 100)
        finally:
            over.set()
            list(clients)
