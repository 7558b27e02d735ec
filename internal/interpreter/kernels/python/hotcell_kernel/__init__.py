"""hotcell's Python kernel. It starts in kernel.py, and needs only the standard library."""
