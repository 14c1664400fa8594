"""The parts of the models that see a table as features."""
