"""What a run stores, and the earlier runs that it is compared with."""
