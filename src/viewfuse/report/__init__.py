"""Plain results in, images and self-contained pages out."""
