"""Answers a picture with a PNG mask. As such handlers often do, it overrides `handle` and changes `postprocess`."""

import io
import time

import numpy as np
import torch
from PIL import Image
from ts.torch_handler.base_handler import BaseHandler


class Segmenter(BaseHandler):
    def preprocess(self, data):
        images = [Image.open(io.BytesIO(row.get("data") or row.get("body"))).convert("RGB") for row in data]
        pixels = np.stack([np.asarray(image.resize((32, 32), Image.Resampling.NEAREST)) for image in images])
        return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255, [image.size for image in images]

    def postprocess(self, scores, sizes):
        files = [io.BytesIO() for _ in sizes]
        for index, (mask, size, file) in enumerate(zip(scores.argmax(1), sizes, files, strict=True)):
            Image.fromarray(mask.byte().numpy()).resize(size, Image.Resampling.NEAREST).save(file, "PNG")
            self.context.set_response_content_type(index, "image/png")
        return [file.getvalue() for file in files]

    def handle(self, data, context):
        started = time.time()
        self.context = context
        pixels, sizes = self.preprocess(data)
        results = (
            ["It is the brightest channel."] if self._is_explain() else self.postprocess(self.inference(pixels), sizes)
        )
        context.metrics.add_time("HandlerTime", round((time.time() - started) * 1000, 2), None, "ms")
        return results
