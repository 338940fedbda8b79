"""Bolts for the tests, written with pystorm. The first argument names one."""
import os
import sys
import time

from pystorm import BatchingBolt, Bolt, TicklessBatchingBolt


class Split(Bolt):
    """Emits each word, and obeys a few of them."""

    def initialize(self, conf, context):
        self.marks = conf["marks"]
        self.exit_on_exception = conf.get("exit", True)

    def first_time(self, word):
        mark = os.path.join(self.marks, word)
        if os.path.exists(mark):
            return False
        open(mark, "w").close()
        return True

    def process(self, tup):
        for word in tup.values.raw.split():
            if word == "die" or word == "die-once" and self.first_time(word):
                os._exit(7)
            if word == "hang-once" and self.first_time(word):
                time.sleep(600)
            if word == "raise" or word == "raise-once" and self.first_time(word):
                raise ValueError("no good")
            if word == "garble":
                os.write(1, b"hello\n")
            if word == "refuse":
                return self.fail(tup)
            self.emit([word, "extra"] if word == "misfit" else [word])


class Echo(Bolt):
    def process(self, tup):
        self.emit(tup.values)


class Context(Bolt):
    def process(self, tup):
        self.log("hello from Python", level="warn")
        ids = self.emit([{"conf": self.storm_conf["answer"], "from": [tup.component, tup.stream, tup.task]}], need_task_ids=True)
        self.emit([self.context], stream="aimed", direct_task=self.task_id + 3)
        self.emit([ids], stream="ids")


class Ticked(BatchingBolt):
    def process_batch(self, key, tups):
        self.emit([len(tups)])


class Threaded(TicklessBatchingBolt):
    secs_between_batches = 0.02

    def process_batch(self, key, tups):
        self.emit([len(tups)])


class Hoard(Bolt):
    auto_ack = False

    def process(self, tup):
        pass


class Broken(Bolt):
    def initialize(self, conf, context):
        import no_such_module


globals()[sys.argv[1]]().run()
