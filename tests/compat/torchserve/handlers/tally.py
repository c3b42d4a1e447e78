"""Keeps a running sum for each sequence. A 0 ends it."""

import os


class Tally:
    def initialize(self, context):
        self.sums = {}

    def handle(self, data, context):
        return [self.step(int(row.get("body") or row["data"]), index, context) for index, row in enumerate(data)]

    def step(self, number, index, context):
        sequence = context.get_sequence_id(index)
        total = self.sums[sequence] = self.sums.get(sequence, 0) + number
        context.set_response_header(index, context.header_key_sequence_id, sequence)
        if number == 0:
            del self.sums[sequence]
            context.set_response_header(index, context.header_key_sequence_end, sequence)
        return {"sum": total, "pid": os.getpid()}
