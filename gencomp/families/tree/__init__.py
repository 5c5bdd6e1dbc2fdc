"""The Chow-Liu tree."""
