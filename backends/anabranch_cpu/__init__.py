"""The cpu backend: items become SIMD lanes, on all cores."""
