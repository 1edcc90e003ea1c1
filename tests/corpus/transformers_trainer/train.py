"""Transformers' Trainer with its bars, and the closing tables of its example scripts."""

import toy
import transformers
from truth import Truth


def as_tokens(features, labels):
    """Makes a token of each feature's position and sign."""
    return [
        {"input_ids": [2 * position + int(value > 0) for position, value in enumerate(row)], "label": int(label)}
        for row, label in zip(features, labels, strict=True)
    ]


truth = Truth("transformers")
transformers.set_seed(0)
train, validation, _ = toy.splits()
config = transformers.BertConfig(
    vocab_size=2 * toy.FEATURES,
    hidden_size=32,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=64,
    num_labels=3,
    hidden_dropout_prob=0.0,
    initializer_range=0.2,
)
arguments = transformers.TrainingArguments(
    "out",
    num_train_epochs=14,
    per_device_train_batch_size=32,
    per_device_eval_batch_size=128,
    learning_rate=0.005,
    eval_strategy="epoch",
    logging_steps=4,
    save_strategy="no",
    report_to="none",
    use_cpu=True,
)
trainer = transformers.Trainer(
    transformers.BertForSequenceClassification(config),
    arguments,
    train_dataset=as_tokens(*train),
    eval_dataset=as_tokens(*validation),
    compute_metrics=lambda result: {"accuracy": (result.predictions.argmax(1) == result.label_ids).mean()},
)
trainer.log_metrics("train", trainer.train().metrics)
trainer.log_metrics("eval", trainer.evaluate())
for entry in trainer.state.log_history:
    if "loss" in entry:
        truth.add("training loss", entry["loss"])
    if "eval_loss" in entry:
        truth.add_split("validation", entry["eval_loss"], entry["eval_accuracy"])
truth.minimize("eval_loss", "validation loss", decimals=3)
truth.maximize("eval_accuracy", "validation accuracy", decimals=4)
truth.minimize("loss", "training loss", decimals=3)
truth.save()
