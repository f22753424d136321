"""What the terminal shows while a job runs, and when it ends."""
