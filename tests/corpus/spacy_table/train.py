"""spaCy's training of a text classifier."""

import sys

import spacy
import toy
from spacy.cli.init_config import init_config
from spacy.cli.train import train
from spacy.tokens import DocBin
from spacy.training.loggers import console_logger
from truth import Truth

truth = Truth("spacy")
nlp = spacy.blank("en")
for name, split in zip(("train", "dev"), toy.splits(), strict=False):
    docs = []
    for row, label in zip(*split, strict=True):
        doc = nlp(" ".join(f"w{position}x{round(value) + 9}" for position, value in enumerate(row)))
        doc.cats = {str(kind): float(kind == label) for kind in range(3)}
        docs.append(doc)
    DocBin(docs=docs).to_disk(f"{name}.spacy")


@spacy.registry.loggers("recording")
def recording():
    def setup(nlp, stdout=sys.stdout, stderr=sys.stderr):
        log, finalize = console_logger()(nlp, stdout, stderr)

        def record(info):
            if info:
                truth.add("score", info["score"])
                truth.add("category score in percent", 100 * info["other_scores"]["cats_score"])
                truth.add("training loss", info["losses"]["textcat"])
            log(info)

        return record, finalize

    return setup


config = init_config(lang="en", pipeline=["textcat"])
config["training"]["logger"] = {"@loggers": "recording"}
config["training"].update(max_steps=700, eval_frequency=50)
config["training"]["optimizer"]["learn_rate"] = 0.02
config.to_disk("config.cfg")
train("config.cfg", "out", overrides={"paths.train": "train.spacy", "paths.dev": "dev.spacy"})
truth.maximize("CATS_SCORE", "category score in percent", decimals=2)
truth.maximize("SCORE", "score", decimals=2)
truth.save()
