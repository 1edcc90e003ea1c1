"""A training on synthetic data, of one of five models. It knows nothing of gpuq."""

import argparse
import time

import torch
from torch import nn

CLASSES, SAMPLES, BATCH = 10, 512, 64
WARM_UP_STEPS = 10


def _conv(before: int, after: int, size: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after)]


class Residual(nn.Module):
    def __init__(self, before: int, after: int, stride: int, is_bottleneck: bool) -> None:
        super().__init__()
        if is_bottleneck:
            inner = after // 4
            layers = [*_conv(before, inner, 1), nn.ReLU(), *_conv(inner, inner, 3, stride), nn.ReLU()]
            self.body = nn.Sequential(*layers, *_conv(inner, after, 1))
        else:
            self.body = nn.Sequential(*_conv(before, after, 3, stride), nn.ReLU(), *_conv(after, after, 3))
        self.skip = nn.Sequential(*_conv(before, after, 1, stride)) if (before, stride) != (after, 1) else nn.Identity()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.body(images) + self.skip(images))


def resnet(depths: list[int], *, is_bottleneck: bool) -> nn.Module:
    layers, width = [*_conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            after = (256 if is_bottleneck else 64) * 2**stage
            layers.append(Residual(width, after, 2 if stage and not block else 1, is_bottleneck))
            width = after
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, CLASSES))


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, CLASSES))


def cnn() -> nn.Module:
    layers = [*_conv(3, 32, 3, 2), nn.ReLU(), *_conv(32, 64, 3, 2), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 8 * 8, CLASSES))


def transformer() -> nn.Module:
    layers = [nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(4)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 128, CLASSES))


# Each with the shape of one sample.
MODELS = {
    "mlp": (mlp, (784,)),
    "cnn": (cnn, (3, 32, 32)),
    "transformer": (transformer, (64, 128)),
    "resnet18": (lambda: resnet([2, 2, 2, 2], is_bottleneck=False), (3, 64, 64)),
    "resnet50": (lambda: resnet([3, 4, 6, 3], is_bottleneck=True), (3, 224, 224)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="cnn")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--print-every", type=int, default=100)
    parser.add_argument("--batch", type=int, default=BATCH)
    parser.add_argument("--wait", type=float, default=0, help="seconds in each step, as for its data")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    build, shape = MODELS[options.model]
    with torch.device(options.device):
        labels = torch.randint(CLASSES, (SAMPLES,))
        samples, model = torch.randn(CLASSES, *shape)[labels] + 3 * torch.randn(SAMPLES, *shape), build()

    began = time.monotonic()
    for step in range(1, options.steps + 1):
        time.sleep(options.wait)
        batch = torch.randint(SAMPLES, (options.batch,), device=options.device)
        loss = nn.functional.cross_entropy(model(samples[batch]), labels[batch])
        model.zero_grad()
        loss.backward()
        with torch.no_grad():  # torch.optim takes as long to import as all the rest
            for parameter in model.parameters():
                parameter.add_(parameter.grad, alpha=-0.003)
        if step % options.print_every == 0 or step in (WARM_UP_STEPS, options.steps):
            print(f"step {step}/{options.steps}, loss {loss.item():.4f}")
        if step == WARM_UP_STEPS:
            began = time.monotonic()
    print(f"seconds a step: {(time.monotonic() - began) / max(1, options.steps - WARM_UP_STEPS):.6f}")


if __name__ == "__main__":
    main()
