"""Splits sentences over Storm's multilang protocol. A library such as pystorm does all but the splitting for you."""
import json
import os
import sys


def read():
    text = ""
    for line in sys.stdin:
        if line == "end\n":
            return json.loads(text)
        text += line
    sys.exit()


def send(**message):
    print(json.dumps(message), "end", sep="\n", flush=True)


read()
send(pid=os.getpid())
while message := read():
    if message["stream"] == "__heartbeat":
        send(command="sync")
        continue
    sentence = message["tuple"][0]
    for word in sentence.split():
        send(command="emit", tuple=[word], anchors=[message["id"]], need_task_ids=False)
    send(command="ack", id=message["id"])
