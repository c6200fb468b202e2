"""Speed, memory and accuracy, each beside what a user would pick instead."""
