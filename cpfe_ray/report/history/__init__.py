"""The index of an output's runs, which shows how their results changed over time."""
