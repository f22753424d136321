# Run the same steps in one process, without Ray.
mode: in_process
