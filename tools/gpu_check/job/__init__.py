"""What runs in the profiled process. A comment in capitals marks a line that a case looks for."""
