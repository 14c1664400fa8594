"""Files and foreign containers to plain values and back."""
