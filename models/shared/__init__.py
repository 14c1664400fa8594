"""What the estimators share: predictions, summaries and exports, whatever the model."""
