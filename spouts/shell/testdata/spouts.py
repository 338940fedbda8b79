"""A spout for the tests, written with pystorm. It notes what it is told in the file that its conf names."""
import os
import time

from pystorm import ReliableSpout


class Numbers(ReliableSpout):
    def initialize(self, conf, context):
        self.conf = conf
        self.restarted = os.path.exists(conf["notes"])
        self.notes = open(conf["notes"], "a", buffering=1)
        self.next = 0

    def note(self, *words):
        print(*words, file=self.notes)

    def activate(self):
        self.note("activate")

    def deactivate(self):
        self.note("deactivate")

    def next_tuple(self):
        if self.next == 2 and not self.restarted:
            if self.conf.get("trouble") == "die":
                raise ValueError("no good")
            if self.conf.get("trouble") == "hang":
                time.sleep(600)
        if self.next < self.conf["count"]:
            if len(self.unacked_tuples) >= self.conf.get("limit", 1e9):
                self.note("too many")
            value = "many" if self.next == 1 and self.conf.get("trouble") == "misfit" else self.next
            self.emit([value], tup_id=self.next if self.next % 2 else str(self.next), need_task_ids=True)
            self.next += 1

    def ack(self, tup_id):
        self.note("ack", repr(tup_id))
        super().ack(tup_id)

    def fail(self, tup_id):
        self.note("fail", repr(tup_id))
        super().fail(tup_id)


Numbers().run()
