"""The MERIT Training module: its logic and panel. PyTorch is imported only in its subprocesses."""
