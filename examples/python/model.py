"""A model in plain Python: no base class, and no import of jitney.

jitney serve examples/python/model.yaml
curl -d 'the cat saw the other cat' localhost:8080/predictions/words
"""

from collections import Counter


class Model:
    example = "one item, for warm-up"

    def __init__(self, context):
        self.top = context.parameters.get("top", 3)

    def preprocess(self, item):
        if not isinstance(item, str):
            raise ValueError("send plain text")  # This caller gets a 400, and the rest of the batch runs.
        return item.lower().split()

    def predict(self, batch):
        return [dict(Counter(words).most_common(self.top)) for words in batch]
