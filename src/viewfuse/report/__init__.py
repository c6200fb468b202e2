"""Plain results in, pictures and self-contained pages out."""
