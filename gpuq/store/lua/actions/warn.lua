-- Adds a warning to a run, once. In: run, sentence.
warn(input.run, input.sentence)
