"""MMEngine's Runner."""

import torch
import toy_torch
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from mmengine.runner import Runner
from truth import Truth

truth = Truth("mmengine")


class Classifier(BaseModel):
    def __init__(self):
        super().__init__()
        self.net, _ = toy_torch.model_and_optimizer(seed=30)

    def forward(self, features, labels, mode):
        logits = self.net(features)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels)} if mode == "loss" else (logits, labels)


class Accuracy(BaseMetric):
    default_prefix = "accuracy"

    def process(self, data_batch, data_samples):
        self.results.append((toy_torch.count_correct(*data_samples), len(data_samples[1])))

    def compute_metrics(self, results):
        top1 = 100 * sum(correct for correct, _ in results) / sum(size for _, size in results)
        truth.add("validation accuracy", top1)
        return {"top1": top1}


train, validation, _ = toy_torch.loaders()
Runner(
    Classifier(),
    "work_dir",
    train_dataloader=train,
    val_dataloader=validation,
    optim_wrapper={"optimizer": {"type": "Adam", "lr": 0.006}},
    train_cfg={"by_epoch": True, "max_epochs": 10},
    val_cfg={},
    val_evaluator={"type": Accuracy},
    randomness={"seed": 0},
    default_hooks={
        "logger": {"type": "LoggerHook", "interval": 4},
        "checkpoint": {"type": "CheckpointHook", "interval": 5, "save_best": "auto"},
    },
).train()
truth.maximize("accuracy/top1", "validation accuracy", decimals=4)
truth.save()
