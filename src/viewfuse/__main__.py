"""`python -m viewfuse`, which is what torchrun and accelerate launch start."""

from viewfuse.cli import main

main()
