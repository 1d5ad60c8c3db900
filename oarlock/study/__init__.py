"""Many runs at once: sweeping, searching, and comparing what comes out."""
