"""ResNet-18, declared without storage and bound to real weights.

    python docs/examples/resnet18.py [cpu | metal]

Needs the `hub` extra, and downloads 47 MB once.
"""

import sys

from huggingface_hub import hf_hub_download

import nnimpl
from nnimpl import nn


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride != 1:
            shrink = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shrink, nn.BatchNorm2d(outputs))

    def forward(self, x):
        y = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(y)) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = nn.Sequential(Block(64, 64, 1), Block(64, 64, 1))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128, 1))
        self.layer3 = nn.Sequential(Block(128, 256, 2), Block(256, 256, 1))
        self.layer4 = nn.Sequential(Block(256, 512, 2), Block(512, 512, 1))
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = self.maxpool(self.bn1(self.conv1(x)).relu())
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.pool(x).flatten(1))


def weights_file():
    return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")


def pretrained(device="cpu"):
    with nn.storage_free():
        model = ResNet18()  # shapes and dtypes only
    model.to(device).load_state_dict(nnimpl.load(weights_file()), strict=True)
    return model.eval()


def main(device="cpu"):
    model = pretrained(device)
    nnimpl.manual_seed(0)
    with nnimpl.no_grad():
        logits = model(nnimpl.randn(1, 3, 224, 224, device=device))
    print(f"{sum(p.numel() for p in model.parameters()):,} parameters on {logits.device}")
    print(f"noise looks most like ImageNet class {logits.argmax().item()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
