"""Every sentence about a check, a verdict or advice. Each is made from records, never parsed."""
