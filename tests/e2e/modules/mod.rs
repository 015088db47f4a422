//! A module's life: registries, signatures, grants and swaps.
