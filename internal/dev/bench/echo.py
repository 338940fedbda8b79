"""Emits each tuple as it came, over Storm's multilang protocol."""
import json
import os
import sys

for line in sys.stdin:
    if line == "end\n":
        continue
    message = json.loads(line)
    if "pidDir" in message:
        replies = [{"pid": os.getpid()}]
    elif message["stream"] == "__heartbeat":
        replies = [{"command": "sync"}]
    else:
        replies = [
            {"command": "emit", "tuple": message["tuple"], "anchors": [message["id"]], "need_task_ids": False},
            {"command": "ack", "id": message["id"]},
        ]
    print("".join(json.dumps(reply) + "\nend\n" for reply in replies), end="", flush=True)
