"""W3: ResNet-18 on a JPEG. The network is written out so that no environment needs torchvision."""

import io
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn

REPOSITORY = "timm/resnet18.a1_in1k"
MEAN = np.array([0.485, 0.456, 0.406], dtype=np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], dtype=np.float32)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(torch.relu_(self.bn1(self.conv1(x)))))
        return torch.relu_(residual.add_(self.downsample(x)))


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(torch.relu_(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        logits: Tensor = self.fc(x.mean(dim=(2, 3)))
        return logits


def blank_jpeg() -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (500, 375)).save(file, "JPEG")
    return file.getvalue()


class Model:
    example = blank_jpeg()

    def __init__(self, context: Any) -> None:
        self.device = context.device
        self.network = ResNet18()
        self.network.load_state_dict(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
        self.network.to(self.device).eval()

    def preprocess(self, jpeg: bytes) -> Tensor:
        image = Image.open(io.BytesIO(jpeg)).convert("RGB")
        # The usual resize to 256 and centre crop to 224, in one step.
        side = min(image.size) * 224 / 256
        left, top = (image.width - side) / 2, (image.height - side) / 2
        image = image.resize((224, 224), Image.Resampling.BILINEAR, box=(left, top, left + side, top + side))
        return torch.from_numpy((np.asarray(image, dtype=np.float32) / 255 - MEAN) / DEVIATION).permute(2, 0, 1)

    @torch.inference_mode()
    def predict(self, batch: list[Tensor]) -> list[list[float]]:
        logits: list[list[float]] = self.network(torch.stack(batch).to(self.device)).tolist()
        return logits
