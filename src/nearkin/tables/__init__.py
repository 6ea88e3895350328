"""From a table as people keep it to a model: files, column meaning, tuning, explanations."""
