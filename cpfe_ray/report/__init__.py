"""What people see of a result: HTML, CSV, the terminal and the index."""
