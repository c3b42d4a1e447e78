"""Runs in the caller's pod: `once URL [BODY]`, or `traffic URL CLIENTS` until its input closes."""

import json
import sys
import threading
import uuid
from collections import Counter
from urllib.error import HTTPError
from urllib.request import urlopen


def once(url, body=None):
    try:
        with urlopen(url, body and body.encode(), timeout=30) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def traffic(url, clients):
    pods, failures, stop = [], [], threading.Event()

    def client():
        while not stop.is_set():
            item = f"item {uuid.uuid4()}"
            try:
                status, answer = once(url, item)
            except Exception as error:
                status, answer = None, repr(error)
            if status == 200 and json.loads(answer)["item"] == item:
                pods.append(json.loads(answer)["pod"])
            else:
                failures.append([status, answer])
                stop.wait(0.5)

    threads = [threading.Thread(target=client) for _ in range(int(clients))]
    for thread in threads:
        thread.start()
    sys.stdin.read()
    stop.set()
    for thread in threads:
        thread.join()
    return {"answers": Counter(pods), "failures": failures}


print(json.dumps({"once": once, "traffic": traffic}[sys.argv[1]](*sys.argv[2:])))
