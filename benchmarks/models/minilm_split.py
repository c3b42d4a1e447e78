"""W2 as a careful user would rewrite it for a server that batches first come, first served."""

from benchmarks.models import minilm

# Padding that costs about as much as one more call to the model on a CPU.
MAX_PADDING_CHARACTERS = 250


class Model(minilm.Model):
    def predict(self, batch: list[str]) -> list[list[float]]:
        embeddings: dict[str, list[float]] = {}
        groups: list[list[str]] = [[]]
        for text in sorted(batch, key=len):
            if sum(len(text) - len(shorter) for shorter in groups[-1]) > MAX_PADDING_CHARACTERS:
                groups.append([])
            groups[-1].append(text)
        for group in groups:
            embeddings.update(zip(group, super().predict(group), strict=True))
        return [embeddings[text] for text in batch]
