"""The index of an output's runs, and the changes over time that it calls out."""
